//! Tells an entry of a function from a round of a loop that begins at its first instruction.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use qperf_format::address::Code;

use crate::probes::probe::Translation;
use crate::qemu::{Callback, Vcpu};
use crate::sampling::Samplers;

pub struct Rounds {
    samplers: &'static Samplers,
    back_jumps: &'static [[Code; 2]],
    /// Each sampler's jumps that have not arrived yet. A trap or another vCPU can come in between, so
    /// there may be several. A count reads no register, and a loop may be hot all through boot.
    under_way: Box<[AtomicU32]>,
}

impl Rounds {
    pub fn new(samplers: &'static Samplers, back_jumps: &'static [[Code; 2]]) -> Self {
        Self {
            samplers,
            back_jumps,
            under_way: (0..samplers.capacity()).map(|_| 0.into()).collect(),
        }
    }

    pub fn attach_to_jumps(&'static self, Translation { block, origin, .. }: &Translation) {
        for (index, _) in origin.find(self.back_jumps.iter().map(|it| it[0])) {
            block.instruction(index).call(Branch { rounds: self, goes_back: true });
        }
    }

    pub fn attach_to_exits(&'static self, Translation { block, origin, .. }: &Translation) {
        for (index, _) in origin.find(self.back_jumps.iter().map(|it| it[1])) {
            block.instruction(index).call(Branch { rounds: self, goes_back: false });
        }
    }

    /// Ends a jump that is under way, and says whether there was one.
    pub fn completes_one(&self, vcpu: &Vcpu) -> bool {
        let under_way = self.of_sampler(vcpu);
        let count = under_way.load(Relaxed);
        if count > 0 {
            under_way.store(count - 1, Relaxed);
        }
        count > 0
    }

    fn of_sampler(&self, vcpu: &Vcpu) -> &AtomicU32 {
        &self.under_way[self.samplers.guest.vcpus.sampler(vcpu)]
    }
}

/// A jump back to the first instruction, or the instruction that runs if the jump is not taken.
struct Branch {
    rounds: &'static Rounds,
    goes_back: bool,
}

impl Callback for Branch {
    fn run(&self, vcpu: &Vcpu) {
        if self.goes_back {
            let under_way = self.rounds.of_sampler(vcpu);
            under_way.store(under_way.load(Relaxed).wrapping_add(1), Relaxed);
        } else {
            self.rounds.completes_one(vcpu);
        }
    }
}
