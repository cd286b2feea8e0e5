//! One byte for each thread that runs guest code, which translated code can set without a call.

use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::api::{Slot, api};
use super::block::Instruction;
use super::scoreboard::Scoreboard;

/// The bytes that a scoreboard's slot has.
const WORD: usize = size_of::<u64>();
const CACHE_LINE: usize = 128;

#[derive(Clone, Copy)]
pub enum ThreadBytes {
    /// A scoreboard with a word for each vCPU. A store fills the whole word with one byte.
    Stored { slot: Slot, start: usize, stride: usize },
    /// The lowest byte of a word, for the only thread of a QEMU that can add but not store.
    Added(&'static AtomicU64),
}

impl ThreadBytes {
    /// Gives `None` where QEMU's inline operations do not suffice for these vCPUs.
    ///
    /// On a shared thread, QEMU makes the index a constant, and multiplies that constant in place by
    /// the size of a scoreboard's rows. That corrupts other uses of the constant unless the size is 1.
    /// The words of eight vCPUs then overlap in one byte, so a wrong index does no harm either.
    pub fn new(vcpus: usize, share_a_thread: bool) -> Option<Self> {
        let Some(inline) = &api().inline else {
            let can_add = api().shared.is_some() && (vcpus == 1 || share_a_thread);
            return can_add.then(|| Self::Added(Box::leak(Box::default())));
        };
        let (row, stride, most) = if share_a_thread {
            (1, 0, WORD)
        } else {
            (CACHE_LINE, CACHE_LINE, Scoreboard::FIXED_VCPUS)
        };
        if vcpus > most {
            return None;
        }
        // SAFETY: any size is valid, and there is a vCPU with the index 0.
        let (handle, start) = unsafe {
            let handle = (inline.new_scoreboard)(row);
            (handle, (inline.row)(handle, 0))
        };
        let slot = Slot { scoreboard: handle.expose_provenance(), offset: 0 };
        Some(Self::Stored { slot, start: start.expose_provenance(), stride })
    }

    pub fn of_thread(self, index: usize) -> &'static AtomicU8 {
        assert!(index < Scoreboard::FIXED_VCPUS);
        let address = match self {
            Self::Stored { start, stride, .. } => start + index * stride + WORD - 1,
            Self::Added(word) => word.as_ptr().expose_provenance(),
        };
        // SAFETY: QEMU allocates `FIXED_VCPUS` rows at once, and moves them only when more vCPUs
        // start, which `new` has ruled out. Neither the scoreboard nor the word is ever freed.
        unsafe { AtomicU8::from_ptr(ptr::with_exposed_provenance_mut(address)) }
    }

    /// Makes the instruction change its thread's byte from `before` to `value`, before it runs.
    pub fn attach(self, instruction: &Instruction, before: u8, value: u8) {
        match self {
            Self::Stored { slot, .. } => instruction.store(slot, u64::from_ne_bytes([value; WORD])),
            Self::Added(word) => {
                instruction.add_shared(word, u64::from(value).wrapping_sub(before.into()))
            }
        }
    }
}
