//! Tells a call of a function from a jump back to its first instruction, as in a loop that begins there.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use qperf_format::plan::BackJump;

use crate::probes::probe::Translation;
use crate::qemu::Vcpu;
use crate::sampling::Samplers;

pub struct BackJumps {
    samplers: &'static Samplers,
    jumps: &'static [BackJump],
    /// For each sampler, the jumps that have begun and not arrived. A trap or another vCPU can run in
    /// between, so there may be several. A plain count reads no register, which matters in a hot loop.
    pending: Box<[AtomicU32]>,
}

impl BackJumps {
    pub fn new(samplers: &'static Samplers, jumps: &'static [BackJump]) -> Self {
        Self { samplers, jumps, pending: samplers.one_each() }
    }

    pub fn attach_to_jumps(&'static self, Translation { block, origin, .. }: &Translation) {
        for (index, _) in origin.find(self.jumps.iter().map(|it| it.jump)) {
            block.instruction(index).call(|vcpu: &Vcpu| {
                let pending = self.pending(vcpu);
                pending.store(pending.load(Relaxed).wrapping_add(1), Relaxed);
            });
        }
    }

    /// Watches the instruction after each jump, which cancels a jump that was not taken.
    pub fn attach_to_fall_throughs(&'static self, Translation { block, origin, .. }: &Translation) {
        for (index, _) in origin.find(self.jumps.iter().map(|it| it.next)) {
            block.instruction(index).call(|vcpu: &Vcpu| _ = self.take_pending(vcpu));
        }
    }

    /// Ends a pending jump, and says whether there was one.
    pub fn take_pending(&self, vcpu: &Vcpu) -> bool {
        let pending = self.pending(vcpu);
        let count = pending.load(Relaxed);
        if count > 0 {
            pending.store(count - 1, Relaxed);
        }
        count > 0
    }

    fn pending(&self, vcpu: &Vcpu) -> &AtomicU32 {
        &self.pending[self.samplers.guest.vcpus.sampler(vcpu)]
    }
}
