//! Divides the instructions of a sampler among the vCPUs that take turns on it.

use std::collections::BTreeMap;

use qperf_format::arch::Arch;

use super::identity::per_cpu_base;
use super::sampler::Sampler;
use crate::guest::Machine;
use crate::qemu::Vcpu;

/// Two vCPUs' stack pointers are further apart than this.
const NEAR_ON_STACK: u64 = 512;

#[derive(Default)]
pub struct Shares {
    running: Option<u32>,
    /// The sampler's instructions when the running vCPU was last seen.
    seen_at: u64,
    instructions: BTreeMap<u32, u64>,
    /// What the running vCPU looked like then, where no register has its number.
    likeness: Option<Likeness>,
}

#[derive(Clone, Copy)]
struct Likeness {
    base: Option<u64>,
    sp: u64,
    page_tables: Option<u64>,
}

impl Shares {
    pub fn running(&self) -> Option<u32> {
        self.running
    }

    /// Gives what has run up to `now` to the vCPU that was seen last. Then finds the one that runs,
    /// and gives its number and its instructions.
    pub fn observe(
        &mut self,
        arch: &Arch,
        sampler: &mut Sampler,
        vcpu: &Vcpu,
        now: u64,
    ) -> Option<(u32, u64)> {
        if let Some(cpu) = self.running {
            *self.instructions.entry(cpu).or_default() += now.saturating_sub(self.seen_at);
        }
        self.seen_at = self.seen_at.max(now);
        // To tell another's number may take a question to the host.
        if arch.cpu_id.is_some() || !self.looks_the_same(arch, sampler, vcpu) {
            self.running = sampler.cpu_for_certain(vcpu, self.running);
        }
        self.running.map(|cpu| (cpu, self.instructions.get(&cpu).copied().unwrap_or(0)))
    }

    fn looks_the_same(&mut self, arch: &Arch, sampler: &Sampler, vcpu: &Vcpu) -> bool {
        let machine = &sampler.machine(vcpu);
        let base = per_cpu_base(arch, machine);
        if self.likeness.is_some_and(|it| it.base == base)
            && base.is_some_and(|it| sampler.is_sure_of_base(it))
        {
            return true;
        }
        let (sp, page_tables) =
            (machine.general(arch, arch.sp).unwrap_or(0), machine.root_register(arch));
        self.likeness.replace(Likeness { base, sp, page_tables }).is_some_and(|last| {
            (last.base, last.page_tables) == (base, page_tables)
                && last.sp.abs_diff(sp) < NEAR_ON_STACK
        })
    }
}
