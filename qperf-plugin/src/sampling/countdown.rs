//! Each sampler's countdown: a number that translated code adds to, and that calls the plugin when
//! an alarm is due. In a plain run this is the only work that is done for every block.
//!
//! A countdown holds the sampler's instruction count minus the count at its next alarm, so it is
//! "negative" until the alarm is due. It starts at zero, which makes the first block set an alarm.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qperf_format::arch::Rounds;

use crate::guest::Vcpus;
use crate::qemu::{Callback, Instruction, Scoreboard, Vcpu};

/// A countdown below this has passed its alarm. The number fits an immediate operand on every host.
const DUE_BELOW: u64 = 1 << 30;

// The slots that translated code writes for each sampler.
const COUNTDOWN: usize = 0;
const LAST_REPEAT: usize = 1;
const LAST_JUMP: usize = 2;

pub struct Countdowns {
    vcpus: &'static Vcpus,
    storage: Storage,
}

enum Storage {
    /// Translated code updates the slots without a call.
    Inline(Scoreboard),
    /// A callback updates the slots, where inline operations are missing or unsafe.
    Called(Box<[Slots]>),
}

/// Each sampler's slots have a cache line of their own, so that threads do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct Slots([AtomicU64; 3]);

impl Slots {
    /// Only the sampler's own thread adds to the countdown, so this needs no atomic addition.
    #[inline]
    fn add(&self, amount: u64) -> u64 {
        let value = self.0[COUNTDOWN].load(Relaxed).wrapping_add(amount);
        // With `--event wall` the amount is zero, and a store would race with the timer thread's.
        if amount > 0 {
            self.0[COUNTDOWN].store(value, Relaxed);
        }
        value
    }
}

impl Countdowns {
    pub fn new(vcpus: &'static Vcpus, samplers: usize, allow_inline: bool) -> Self {
        const SLOTS_PER_CACHE_LINE: usize = 16;
        let storage = match allow_inline.then(|| Scoreboard::new(SLOTS_PER_CACHE_LINE)).flatten() {
            Some(board) => Storage::Inline(board),
            None => Storage::Called((0..samplers).map(|_| Slots::default()).collect()),
        };
        Self { vcpus, storage }
    }

    pub fn are_inline(&self) -> bool {
        matches!(self.storage, Storage::Inline(_))
    }

    pub fn get(&self, sampler: usize) -> u64 {
        self.read(sampler, COUNTDOWN)
    }

    pub fn set(&self, sampler: usize, to: u64) {
        self.write(sampler, COUNTDOWN, to);
    }

    /// The address of the x86 `rep` instruction that ran last.
    pub fn last_repeat(&self, sampler: usize) -> u64 {
        self.read(sampler, LAST_REPEAT)
    }

    /// The address of the last jump that ran, among those given to [`Self::attach_to_jump`].
    pub fn last_jump(&self, sampler: usize) -> u64 {
        self.read(sampler, LAST_JUMP)
    }

    /// Makes the instruction add `amount` to the countdown, and run `alarm` if that is then due.
    pub fn attach(&'static self, instruction: &Instruction, amount: u64, alarm: impl Callback) {
        match &self.storage {
            Storage::Inline(board) => {
                if amount > 0 {
                    instruction.add(board.slot(COUNTDOWN), amount);
                }
                instruction.call_if_below(board.slot(COUNTDOWN), DUE_BELOW, alarm);
            }
            Storage::Called(slots) => {
                let (vcpus, slots) = (self.vcpus, &**slots);
                instruction.call(move |vcpu: &Vcpu| {
                    if slots[vcpus.sampler(vcpu)].add(amount) < DUE_BELOW {
                        alarm.run(vcpu);
                    }
                });
            }
        }
    }

    /// Makes an x86 `rep` instruction add one for each round, and store its own address.
    pub fn attach_to_rounds(&'static self, instruction: &Instruction, rounds: Rounds) {
        thread_local!(static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) });
        let address = instruction.address();
        match &self.storage {
            Storage::Inline(board) if !rounds.is_doubled && instruction.shows_accesses() => {
                instruction.store(board.slot(LAST_REPEAT), address);
                instruction.add_per_access(rounds.access, board.slot(COUNTDOWN));
            }
            Storage::Inline(_) => {
                instruction.call_per_round(rounds, &IS_MID_ROUND, move |vcpu: &Vcpu| {
                    self.set(vcpu.index(), self.get(vcpu.index()).wrapping_add(1));
                    self.write(vcpu.index(), LAST_REPEAT, address);
                });
            }
            Storage::Called(slots) => {
                instruction.call_per_round(rounds, &IS_MID_ROUND, move |vcpu: &Vcpu| {
                    let slots = &slots[self.vcpus.sampler(vcpu)];
                    slots.add(1);
                    slots.0[LAST_REPEAT].store(address, Relaxed);
                });
            }
        }
    }

    /// Makes the jump instruction store `address`, for [`Self::last_jump`].
    pub fn attach_to_jump(&'static self, instruction: &Instruction, address: u64) {
        match &self.storage {
            Storage::Inline(board) => instruction.store(board.slot(LAST_JUMP), address),
            Storage::Called(slots) => instruction.call(move |vcpu: &Vcpu| {
                slots[self.vcpus.sampler(vcpu)].0[LAST_JUMP].store(address, Relaxed);
            }),
        }
    }

    fn read(&self, sampler: usize, slot: usize) -> u64 {
        match &self.storage {
            Storage::Inline(board) => board.slot(slot).get(sampler),
            Storage::Called(slots) => slots[sampler].0[slot].load(Relaxed),
        }
    }

    fn write(&self, sampler: usize, slot: usize, value: u64) {
        match &self.storage {
            Storage::Inline(board) => board.slot(slot).set(sampler, value),
            Storage::Called(slots) => slots[sampler].0[slot].store(value, Relaxed),
        }
    }
}
