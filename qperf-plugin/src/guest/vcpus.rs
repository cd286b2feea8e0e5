//! Which vCPUs exist, and whether QEMU's vCPU index can be believed.
//!
//! When several vCPUs share a host thread, QEMU bakes the index of whichever translated a block
//! into it. Then all of them share one *sampler* (clock and sample buffer); otherwise each has its own.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use qperf_format::arch::Arch;

use crate::hash::QuickMap;
use crate::qemu::{Host, RegisterHandle, Vcpu};
use crate::sync::lock;

pub type RegisterSet = QuickMap<String, RegisterHandle>;

pub struct Vcpus {
    /// Only one vCPU exists at first, so nothing shows yet whether more would share its thread.
    undecided: bool,
    share_a_thread: AtomicBool,
    /// The architecture's names for the registers that this QEMU may call differently.
    aliases: &'static [(&'static str, &'static str)],
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    threads: HashMap<ThreadId, usize>,
    registers: HashMap<usize, Arc<RegisterSet>>,
    /// The registers that have the same handle on every vCPU.
    common: Option<Arc<RegisterSet>>,
}

impl Vcpus {
    pub fn new(host: &Host, arch: &Arch) -> Self {
        Self {
            undecided: host.vcpus == 1 && host.max_vcpus > 1,
            share_a_thread: AtomicBool::new(false),
            aliases: arch.wider_qemu.as_ref().map_or(&[], |wider| wider.names),
            known: Mutex::default(),
        }
    }

    pub fn add(&self, vcpu: &Vcpu) {
        // A QEMU without registers announces every vCPU on its main thread, and bakes in no index.
        let Some(mut registers) = vcpu.register_handles().map(RegisterSet::from_iter) else {
            return;
        };
        for &(alias, name) in self.aliases {
            registers.extend(registers.get(name).map(|&handle| (alias.into(), handle)));
        }
        let registers = Arc::new(registers);
        let mut known = lock(&self.known);
        if *known.threads.entry(thread::current().id()).or_insert(vcpu.index()) != vcpu.index() {
            self.share_a_thread.store(true, Relaxed);
        }
        let common = known.common.get_or_insert_with(|| registers.clone());
        Arc::make_mut(common).retain(|name, handle| registers.get(name) == Some(handle));
        known.registers.insert(vcpu.index(), registers);
    }

    /// The indexes of those that exist.
    pub fn indexes(&self) -> Vec<usize> {
        lock(&self.known).registers.keys().copied().collect()
    }

    pub fn share_a_thread(&self) -> bool {
        self.share_a_thread.load(Relaxed)
    }

    /// Inline operations use the baked index as an address, so a wrong one corrupts memory.
    pub fn allow_inline_operations(&self) -> bool {
        !self.undecided && !self.share_a_thread()
    }

    #[inline]
    pub fn sampler(&self, vcpu: &Vcpu) -> usize {
        if self.share_a_thread() { 0 } else { vcpu.index() }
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
