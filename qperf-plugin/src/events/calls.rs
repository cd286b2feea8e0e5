//! Samples a function's entries.

use crate::machine::Machine;
use crate::profiler::Profiler;
use crate::qemu::{Block, Callback, Vcpu};
use crate::span::Span;

pub fn instrument(profiler: &'static Profiler, block: &Block, index: usize, weight: Option<u8>) {
    block.instruction(index).call(Call { span: Span::new(profiler, block, index), weight });
}

struct Call {
    span: Span,
    /// The argument that a call weighs.
    weight: Option<u8>,
}

impl Callback for Call {
    fn run(&self, vcpu: &Vcpu) {
        let settings = &self.span.profiler.settings;
        self.span.with_sampler(vcpu, |sampler| {
            if sampler.is_due_after_one_more() {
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
