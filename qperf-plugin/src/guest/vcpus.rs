//! Which vCPUs exist, their registers, and whether they share a host thread.
//!
//! vCPUs share a thread under `-icount` and `thread=single`. A callback then gets the index of the
//! vCPU that translated the block, which need not be the vCPU that runs it. So vCPUs on one thread
//! share one sampler (a clock and a sample buffer). Otherwise each vCPU has its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use qperf_format::arch::Arch;
use qperf_format::settings::FIRST_API_WITH_REGISTERS;

use crate::hash::QuickMap;
use crate::qemu::{Host, RegisterHandle, Threads, Vcpu};
use crate::sync::lock;

pub type RegisterSet = QuickMap<String, RegisterHandle>;

pub struct Vcpus {
    /// Set if the machine starts with one vCPU and may get more, which might then share its thread.
    pub undecided: bool,
    /// Whether a callback gets the right index even on a shared thread, as it does before QEMU 9.0.
    pub have_true_indexes: bool,
    pub threads: Threads,
    /// Pairs of a register's name and its name in a 64-bit QEMU, such as `eax` and `rax`.
    aliases: &'static [(&'static str, &'static str)],
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    registers: HashMap<usize, Arc<RegisterSet>>,
    /// The registers that have the same handle on every vCPU.
    common: Option<Arc<RegisterSet>>,
}

impl Vcpus {
    pub fn new(host: &Host, arch: &Arch) -> Self {
        Self {
            undecided: host.vcpus == 1 && host.max_vcpus > 1,
            have_true_indexes: host.api < FIRST_API_WITH_REGISTERS,
            threads: Threads::default(),
            aliases: arch.wider_qemu.as_ref().map_or(&[], |wider| wider.names),
            known: Mutex::default(),
        }
    }

    pub fn add(&self, vcpu: &Vcpu) {
        let Some(mut registers) = vcpu.register_handles().map(RegisterSet::from_iter) else {
            return;
        };
        for &(alias, name) in self.aliases {
            registers.extend(registers.get(name).map(|&handle| (alias.into(), handle)));
        }
        let registers = Arc::new(registers);
        self.threads.add(vcpu);
        let mut known = lock(&self.known);
        let common = known.common.get_or_insert_with(|| registers.clone());
        Arc::make_mut(common).retain(|name, handle| registers.get(name) == Some(handle));
        known.registers.insert(vcpu.index(), registers);
    }

    /// The indexes of the vCPUs that exist.
    pub fn indexes(&self) -> Vec<usize> {
        lock(&self.known).registers.keys().copied().collect()
    }

    pub fn share_a_thread(&self) -> bool {
        self.threads.is_shared()
    }

    /// Whether inline counters are safe. QEMU indexes them by vCPU, and a wrong index corrupts
    /// memory.
    pub fn allow_inline_operations(&self) -> bool {
        !self.undecided && !self.share_a_thread()
    }

    /// The index of the vCPU's sampler.
    #[inline]
    pub fn sampler(&self, vcpu: &Vcpu) -> usize {
        self.threads.index(vcpu)
    }

    pub fn registers(&self, sampler: usize) -> Arc<RegisterSet> {
        if self.share_a_thread() {
            return self.common_registers();
        }
        lock(&self.known).registers.get(&sampler).cloned().unwrap_or_default()
    }

    pub fn common_registers(&self) -> Arc<RegisterSet> {
        lock(&self.known).common.clone().unwrap_or_default()
    }
}
