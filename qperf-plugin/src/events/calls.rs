//! Samples a function's entries.

use std::collections::BTreeSet;
use std::sync::Mutex;

use qperf_format::settings::BackJump;

use crate::instrument::find;
use crate::machine::{LiveMachine, Machine};
use crate::profiler::{Profiler, lock};
use crate::qemu::{Block, Callback, Vcpu};
use crate::sampler::Sampler;
use crate::span::Span;

/// Tells the rounds of a loop that starts at the function's first instruction from its entries.
pub struct Rounds {
    jumps: Vec<BackJump>,
    /// The frames that are on their way back. One can be interrupted there, and the function
    /// entered by a handler or another task, so each is known by its stack pointer.
    returning: Mutex<BTreeSet<u64>>,
}

impl Rounds {
    pub fn new(jumps: Vec<BackJump>) -> Self {
        Self { jumps, returning: Mutex::default() }
    }
}

pub fn instrument(
    profiler: &'static Profiler,
    block: &Block,
    entries: &[(u8, u64)],
    weight: Option<u8>,
) {
    let jumps = profiler.rounds.jumps.iter();
    let span = |index| Span::new(profiler, block, index);
    // In this order, for an instruction that has several of these roles.
    for (index, _) in find(profiler, block, jumps.clone().map(|jump| (jump.module, jump.next))) {
        block.instruction(index).call(Turn { span: span(index), goes_back: false });
    }

    for (index, _) in find(profiler, block, entries.iter().copied()) {
        block.instruction(index).call(Call { span: span(index), weight });
    }
    for (index, _) in find(profiler, block, jumps.map(|jump| (jump.module, jump.address))) {
        block.instruction(index).call(Turn { span: span(index), goes_back: true });
    }
}

/// A QEMU that shows no registers has only the vCPU to tell frames apart.
fn frame(profiler: &Profiler, sampler: &Sampler, vcpu: &Vcpu) -> u64 {
    let arch = profiler.settings.arch;
    let machine = LiveMachine { vcpu, registers: &sampler.registers, host_page: None };
    machine.register(arch.registers[usize::from(arch.sp)]).unwrap_or(sampler.lane as u64)
}

/// A jump back to the first instruction, or where that goes on if it is not taken.
struct Turn {
    span: Span,
    goes_back: bool,
}

impl Callback for Turn {
    fn run(&self, vcpu: &Vcpu) {
        let profiler = self.span.profiler;
        let frame = self.span.with_sampler(vcpu, |sampler| frame(profiler, sampler, vcpu));
        let mut returning = lock(&profiler.rounds.returning);
        match self.goes_back {
            true => returning.insert(frame),
            false => returning.remove(&frame),
        };
    }
}

struct Call {
    span: Span,
    /// The argument that a call weighs.
    weight: Option<u8>,
}

impl Callback for Call {
    fn run(&self, vcpu: &Vcpu) {
        let profiler = self.span.profiler;
        let (settings, Rounds { jumps, returning }) = (&profiler.settings, &profiler.rounds);
        self.span.with_sampler(vcpu, |sampler| {
            let is_round =
                !jumps.is_empty() && lock(returning).remove(&frame(profiler, sampler, vcpu));
            if !is_round && sampler.is_due_after_one_more() {
                sampler.take(&self.span, vcpu, |sample, machine| {
                    let argument = self
                        .weight
                        .map(|index| machine.argument(settings.arch, index.into()).unwrap_or(0));
                    sample.weight = argument.map(|amount| amount.saturating_mul(settings.period));
                });
            }
        });
    }
}
