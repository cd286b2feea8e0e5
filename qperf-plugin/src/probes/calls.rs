//! Samples a function's entries.

use std::collections::BTreeSet;
use std::sync::Mutex;

use qperf_format::plan::CalledFunction;

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{Machine, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::Sampler;
use crate::sync::lock;

pub struct Calls {
    sampling: Sampling,
    function: &'static CalledFunction,
    /// The frames that are jumping back to the function's first instruction, which is a loop's round
    /// and no entry. A trap can come in between and enter the function, so each frame is known by
    /// its stack pointer.
    looping: Mutex<BTreeSet<u64>>,
}

impl Calls {
    pub fn new(sampling: Sampling, function: &'static CalledFunction) -> Self {
        Self { sampling, function, looping: Mutex::default() }
    }

    /// The stack pointer. On a QEMU that shows no registers, only the sampler tells frames apart.
    fn frame(&self, sampler: &Sampler, vcpu: &Vcpu) -> u64 {
        let arch = self.sampling.samplers.guest.arch;
        let sp = sampler.machine(vcpu).general(arch, arch.sp);
        sp.unwrap_or(sampler.index as u64)
    }
}

impl Probe for Calls {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let jumps = self.function.back_jumps.iter();
        // One instruction can have several of these three roles, so their order matters.
        for (index, _) in origin.find(jumps.clone().map(|it| it.next)) {
            block.instruction(index).call(Branch { probe: self, goes_back: false });
        }
        for (index, _) in origin.find(self.function.entries.iter().copied()) {
            block.instruction(index).call(OnEntry { probe: self, point: Point::new(block, index) });
        }
        for (index, _) in origin.find(jumps.map(|it| it.jump)) {
            block.instruction(index).call(Branch { probe: self, goes_back: true });
        }
    }
}

/// A jump back to the first instruction, or the instruction that runs if the jump is not taken.
struct Branch {
    probe: &'static Calls,
    goes_back: bool,
}

impl Callback for Branch {
    fn run(&self, vcpu: &Vcpu) {
        let frame =
            self.probe.sampling.samplers.with(vcpu, |sampler| self.probe.frame(sampler, vcpu));
        let mut looping = lock(&self.probe.looping);
        match self.goes_back {
            true => looping.insert(frame),
            false => looping.remove(&frame),
        };
    }
}

struct OnEntry {
    probe: &'static Calls,
    point: Point,
}

impl Callback for OnEntry {
    fn run(&self, vcpu: &Vcpu) {
        let Calls { sampling, function, looping } = self.probe;
        sampling.samplers.with(vcpu, |sampler| {
            let is_round = !function.back_jumps.is_empty()
                && lock(looping).remove(&self.probe.frame(sampler, vcpu));
            if is_round || !sampler.schedule(sampling.event).count_one() {
                return;
            }
            let weight = function.weight.map_or(1, |place| {
                sampler.machine(vcpu).argument_at(sampling.samplers.guest.arch, place).unwrap_or(0)
            });
            let value = sampling.value(weight.saturating_mul(sampling.period));
            sampler.take(&self.point, vcpu, value, |_, _| {});
        });
    }
}
