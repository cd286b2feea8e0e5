//! For each sampler, a number that translated code adds to and that calls the plugin when it is due.
//!
//! A countdown holds the sampler's instruction clock minus the time of its next alarm, so it is
//! "negative" until the alarm is due. It starts at zero, which makes the first block set an alarm.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qperf_format::arch::Rounds;

use crate::guest::Vcpus;
use crate::qemu::{Callback, Instruction, Scoreboard, Slot, Vcpu};

/// A countdown below this has passed its alarm. It fits an immediate operand on every host.
const DUE_BELOW: u64 = 1 << 30;

/// Beside each countdown are the addresses of the repeated string instruction that ran last, and of
/// the last jump to a compiler's helper.
pub struct Countdowns(Storage);

enum Storage {
    /// Translated code updates these without a call.
    Inline {
        value: Slot,
        last_repeat: Slot,
        last_jump: Slot,
    },
    Plain(Plain),
}

struct Plain {
    vcpus: &'static Vcpus,
    samplers: Box<[PlainCountdown]>,
}

/// Each countdown has a cache line of its own, so that samplers do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct PlainCountdown {
    value: AtomicU64,
    last_repeat: AtomicU64,
    last_jump: AtomicU64,
}

impl PlainCountdown {
    /// Only the sampler's own thread adds, so this needs no atomic addition.
    #[inline]
    fn add(&self, amount: u64) -> u64 {
        let value = self.value.load(Relaxed).wrapping_add(amount);
        // When host time is sampled, nothing is added and it is the timer that writes.
        if amount > 0 {
            self.value.store(value, Relaxed);
        }
        value
    }
}

impl Countdowns {
    pub fn new(vcpus: &'static Vcpus, samplers: usize, allow_inline: bool) -> Self {
        const SLOTS_PER_CACHE_LINE: usize = 16;
        Self(match allow_inline.then(|| Scoreboard::new(SLOTS_PER_CACHE_LINE)).flatten() {
            Some(board) => Storage::Inline {
                value: board.slot(0),
                last_repeat: board.slot(1),
                last_jump: board.slot(2),
            },
            None => {
                let samplers = (0..samplers).map(|_| PlainCountdown::default()).collect();
                Storage::Plain(Plain { vcpus, samplers })
            }
        })
    }

    pub fn are_inline(&self) -> bool {
        matches!(self.0, Storage::Inline { .. })
    }

    pub fn get(&self, sampler: usize) -> u64 {
        match &self.0 {
            Storage::Inline { value, .. } => value.get(sampler),
            Storage::Plain(plain) => plain.samplers[sampler].value.load(Relaxed),
        }
    }

    pub fn set(&self, sampler: usize, to: u64) {
        match &self.0 {
            Storage::Inline { value, .. } => value.set(sampler, to),
            Storage::Plain(plain) => plain.samplers[sampler].value.store(to, Relaxed),
        }
    }

    pub fn last_repeat(&self, sampler: usize) -> u64 {
        match &self.0 {
            Storage::Inline { last_repeat, .. } => last_repeat.get(sampler),
            Storage::Plain(plain) => plain.samplers[sampler].last_repeat.load(Relaxed),
        }
    }

    pub fn last_jump(&self, sampler: usize) -> u64 {
        match &self.0 {
            Storage::Inline { last_jump, .. } => last_jump.get(sampler),
            Storage::Plain(plain) => plain.samplers[sampler].last_jump.load(Relaxed),
        }
    }

    /// Makes the instruction leave this address as that of its sampler's last jump.
    pub fn attach_to_jump(&'static self, instruction: &Instruction, address: u64) {
        match &self.0 {
            Storage::Inline { last_jump, .. } => instruction.store(*last_jump, address),
            Storage::Plain(plain) => instruction.call(NoteJump { plain, address }),
        }
    }

    /// Makes the instruction add `amount` to its sampler's countdown, and run `alarm` if that is due.
    pub fn attach(&'static self, instruction: &Instruction, amount: u64, alarm: impl Callback) {
        match &self.0 {
            Storage::Inline { value, .. } => {
                if amount > 0 {
                    instruction.add(*value, amount);
                }
                instruction.call_if_below(*value, DUE_BELOW, alarm);
            }
            Storage::Plain(Plain { vcpus, samplers }) => {
                instruction.call(AddAndTest { vcpus, samplers, amount, alarm });
            }
        }
    }

    /// Makes a repeated string instruction add one for each round.
    pub fn attach_to_rounds(&'static self, instruction: &Instruction, rounds: Rounds) {
        let (address, Rounds { access, is_doubled }) = (instruction.address(), rounds);
        match self.0 {
            Storage::Inline { value, last_repeat, .. } if !is_doubled => {
                instruction.store(last_repeat, address);
                instruction.add_per_access(access, value);
            }
            _ => instruction
                .call_per_access(access, AddRound { storage: &self.0, address, is_doubled }),
        }
    }
}

/// What the inline addition and comparison do, as a call.
struct AddAndTest<A> {
    vcpus: &'static Vcpus,
    samplers: &'static [PlainCountdown],
    amount: u64,
    alarm: A,
}

impl<A: Callback> Callback for AddAndTest<A> {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        if self.samplers[self.vcpus.sampler(vcpu)].add(self.amount) < DUE_BELOW {
            self.alarm.run(vcpu);
        }
    }
}

struct NoteJump {
    plain: &'static Plain,
    address: u64,
}

impl Callback for NoteJump {
    fn run(&self, vcpu: &Vcpu) {
        self.plain.samplers[self.plain.vcpus.sampler(vcpu)].last_jump.store(self.address, Relaxed);
    }
}

struct AddRound {
    storage: &'static Storage,
    address: u64,
    is_doubled: bool,
}

thread_local! {
    static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) };
}

impl Callback for AddRound {
    fn run(&self, vcpu: &Vcpu) {
        if self.is_doubled && !IS_MID_ROUND.replace(!IS_MID_ROUND.get()) {
            return;
        }
        match self.storage {
            Storage::Inline { value, last_repeat, .. } => {
                value.set(vcpu.index(), value.get(vcpu.index()).wrapping_add(1));
                last_repeat.set(vcpu.index(), self.address);
            }
            Storage::Plain(Plain { vcpus, samplers }) => {
                let countdown = &samplers[vcpus.sampler(vcpu)];
                countdown.add(1);
                countdown.last_repeat.store(self.address, Relaxed);
            }
        }
    }
}
