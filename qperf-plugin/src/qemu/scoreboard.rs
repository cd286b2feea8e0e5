//! Per-vCPU counters that translated code updates without a call.

use super::api::{Slot, api, inline};

/// A row of counters for each vCPU, all zero at first. It is never freed.
#[derive(Clone, Copy)]
pub struct Scoreboard {
    handle: usize,
    slots: usize,
}

impl Scoreboard {
    /// QEMU reallocates a scoreboard when more vCPUs than this start.
    pub const FIXED_VCPUS: usize = 16;

    /// Allocates `slots` counters for each vCPU. Gives `None` on a QEMU without inline operations.
    pub fn new(slots: usize) -> Option<Self> {
        // SAFETY: any size is valid.
        let handle = unsafe { (api().inline.as_ref()?.new_scoreboard)(slots * size_of::<u64>()) };
        Some(Self { handle: handle.expose_provenance(), slots })
    }

    pub fn slot(self, index: usize) -> Slot {
        assert!(index < self.slots);
        Slot { scoreboard: self.handle, offset: index * size_of::<u64>() }
    }
}

impl Slot {
    pub fn get(self, vcpu: usize) -> u64 {
        // SAFETY: the slot is within a live scoreboard, and QEMU checks the index.
        unsafe { (inline().get)(self, vcpu as u32) }
    }

    pub fn set(self, vcpu: usize, value: u64) {
        // SAFETY: as in `get`.
        unsafe { (inline().set)(self, vcpu as u32, value) }
    }
}
