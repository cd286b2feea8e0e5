//! The event `call:FUNCTION`, which samples the entries of a function.

use std::collections::BTreeSet;
use std::sync::Mutex;

use qperf_format::plan::CalledFunction;

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{Machine, Point};
use crate::qemu::Vcpu;
use crate::sampling::Sampler;
use crate::sync::lock;

pub struct Calls {
    sampling: Sampling,
    function: &'static CalledFunction,
    /// The stack pointers of the calls that are jumping back to the function's first instruction,
    /// which starts a loop's next iteration and is no new call. A single flag would not do, as a
    /// trap can come in between and really call the function.
    looping: Mutex<BTreeSet<u64>>,
}

impl Probe for Calls {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let (samplers, jumps) = (self.sampling.samplers, self.function.back_jumps.iter());
        // One instruction can follow a back jump, be the function's entry and be a back jump
        // itself. Its callbacks must run in that order.
        for (index, _) in origin.find(jumps.clone().map(|it| it.next)) {
            block.instruction(index).call(samplers.callback(|sampler, vcpu| {
                lock(&self.looping).remove(&self.frame(sampler, vcpu));
            }));
        }
        for (index, _) in origin.find(self.function.entries.iter().copied()) {
            let point = Point::new(block, index);
            let enter = samplers.callback(move |sampler, vcpu| self.enter(sampler, &point, vcpu));
            block.instruction(index).call(enter);
        }
        for (index, _) in origin.find(jumps.map(|it| it.jump)) {
            block.instruction(index).call(samplers.callback(|sampler, vcpu| {
                lock(&self.looping).insert(self.frame(sampler, vcpu));
            }));
        }
    }
}

impl Calls {
    pub fn new(sampling: Sampling, function: &'static CalledFunction) -> Self {
        Self { sampling, function, looping: Mutex::default() }
    }

    fn enter(&self, sampler: &mut Sampler, point: &Point, vcpu: &Vcpu) {
        let Self { sampling, function, looping } = self;
        let is_loop =
            !function.back_jumps.is_empty() && lock(looping).remove(&self.frame(sampler, vcpu));
        if is_loop || !sampler.picker(sampling.event).count_one() {
            return;
        }
        let weight = function.weight.map_or(1, |place| {
            sampler.machine(vcpu).argument_at(sampling.samplers.guest.arch, place).unwrap_or(0)
        });
        let value = sampling.value(weight.saturating_mul(sampling.period));
        sampler.take(point, vcpu, value, |_, _| {});
    }

    /// Identifies the running call by its stack pointer, or by its thread if QEMU hides registers.
    fn frame(&self, sampler: &Sampler, vcpu: &Vcpu) -> u64 {
        let arch = self.sampling.samplers.guest.arch;
        sampler.machine(vcpu).general(arch, arch.sp).unwrap_or(sampler.index as u64)
    }
}
