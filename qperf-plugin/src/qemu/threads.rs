//! Which host thread runs each vCPU. QEMU gives every vCPU a thread of its own, or runs all on one.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use super::vcpu::Vcpu;
use crate::sync::lock;

#[derive(Default)]
pub struct Threads {
    is_shared: AtomicBool,
    first_vcpus: Mutex<HashMap<ThreadId, usize>>,
}

impl Threads {
    /// Called for each vCPU as QEMU announces it. A QEMU that shows no registers does so on its main
    /// thread, so this must not be called there.
    pub fn add(&self, vcpu: &Vcpu) {
        let first_vcpus = &mut *lock(&self.first_vcpus);
        if *first_vcpus.entry(thread::current().id()).or_insert(vcpu.index()) != vcpu.index() {
            self.set_shared();
        }
    }

    /// Says that one thread runs all vCPUs. No guest code may have run yet.
    pub fn set_shared(&self) {
        self.is_shared.store(true, Relaxed);
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// A number that no vCPU on another thread has.
    #[inline]
    pub fn index(&self, vcpu: &Vcpu) -> usize {
        if self.is_shared() { 0 } else { vcpu.index() }
    }
}
