//! Follows which vCPU runs on a host thread that several share, and divides the thread's
//! instruction count among them.

use std::collections::BTreeMap;

use qperf_format::arch::Arch;

use super::identity::per_cpu_base;
use super::sampler::Sampler;
use crate::guest::Machine;
use crate::qemu::Vcpu;

/// Two vCPUs' stack pointers are at least this many bytes apart.
const NEAR_ON_STACK: u64 = 512;

#[derive(Default)]
pub struct SharedThread {
    pub running: Option<u32>,
    /// The thread's instruction count at the last update.
    seen_at: u64,
    /// Each vCPU's own instruction count.
    instructions: BTreeMap<u32, u64>,
    /// Registers of the running vCPU at the last update, where none holds the vCPU's number.
    snapshot: Option<Snapshot>,
}

#[derive(Clone, Copy)]
struct Snapshot {
    /// The kernel's per-CPU base.
    base: Option<u64>,
    sp: u64,
    page_tables: Option<u64>,
}

impl SharedThread {
    /// Charges the instructions up to `now` to the vCPU that ran at the last update. Then finds the
    /// vCPU that runs, and returns its number and its own instruction count.
    pub fn update(&mut self, sampler: &mut Sampler, vcpu: &Vcpu, now: u64) -> Option<(u32, u64)> {
        if let Some(cpu) = self.running {
            *self.instructions.entry(cpu).or_default() += now.saturating_sub(self.seen_at);
        }
        self.seen_at = self.seen_at.max(now);
        let (guest, arch) = (sampler.guest, sampler.guest.arch);
        if arch.cpu_id.is_some() || guest.vcpus.have_true_indexes {
            self.running = sampler.cpu(vcpu);
        } else if !self.seems_unchanged(arch, sampler, vcpu) {
            // Asking the harness is slow, but one wrong answer would spoil all later counts.
            let machine = &guest.machine(vcpu, &sampler.registers, None);
            sampler.identities.recheck_stack(arch, machine, self.running);
            self.running = sampler.cpu(vcpu);
        }
        self.running.map(|cpu| (cpu, self.instructions.get(&cpu).copied().unwrap_or(0)))
    }

    fn seems_unchanged(&mut self, arch: &Arch, sampler: &Sampler, vcpu: &Vcpu) -> bool {
        let machine = &sampler.machine(vcpu);
        let base = per_cpu_base(arch, machine);
        if self.snapshot.is_some_and(|it| it.base == base)
            && base.is_some_and(|it| sampler.identities.is_sure_of(it))
        {
            return true;
        }
        let sp = machine.general(arch, arch.sp).unwrap_or(0);
        let page_tables = machine.root_register(arch);
        self.snapshot.replace(Snapshot { base, sp, page_tables }).is_some_and(|last| {
            (last.base, last.page_tables) == (base, page_tables)
                && last.sp.abs_diff(sp) < NEAR_ON_STACK
        })
    }
}
