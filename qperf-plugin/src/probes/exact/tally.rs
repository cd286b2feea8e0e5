//! A [`Tally`] counts how often a segment of a block has run. It is an inline counter where QEMU
//! allows that, and otherwise a counter that a callback increments.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qperf_format::arch::Access;

use super::ignored::is_beneath;
use crate::qemu::{Callback, Instruction, Scoreboard, Slot, Vcpu};

/// Tallies are made this many at a time, which keeps those of neighbouring code close together.
const TALLIES_PER_BATCH: usize = 4096;

/// How often a segment has run.
#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub all: u64,
    /// The runs during which an `--ignore` function was among the callers.
    pub beneath_ignored: u64,
}

#[derive(Default)]
pub struct Counter {
    elsewhere: AtomicU64,
    beneath_ignored: AtomicU64,
}

#[derive(Clone, Copy)]
pub enum Tally {
    Inline(Slot),
    Called(&'static Counter),
}

impl Tally {
    pub fn runs(self) -> Runs {
        match self {
            Self::Inline(slot) => Runs { all: slot.sum(), beneath_ignored: 0 },
            Self::Called(counter) => {
                let beneath_ignored = counter.beneath_ignored.load(Relaxed);
                Runs { all: counter.elsewhere.load(Relaxed) + beneath_ignored, beneath_ignored }
            }
        }
    }
}

/// What a run's tallies must be able to do.
#[derive(Clone, Copy)]
pub struct Counting {
    pub may_be_inline: bool,
    pub has_one_thread: bool,
    /// Whether `--ignore` needs the runs beneath ignored calls counted apart.
    pub ignores: bool,
}

impl Counting {
    /// Counts each time that the instruction starts, or each access of this kind that it makes.
    pub fn attach(self, tally: Tally, instruction: &Instruction, per_access: Option<Access>) {
        fn call(instruction: &Instruction, per_access: Option<Access>, callback: impl Callback) {
            match per_access {
                None => instruction.call(callback),
                Some(access) => instruction.call_per_access(access, callback),
            }
        }
        match (tally, per_access) {
            (Tally::Inline(slot), None) => instruction.add(slot, 1),
            (Tally::Inline(slot), Some(access)) => instruction.add_per_access(access, slot),
            (Tally::Called(counter), _) => match (self.has_one_thread, self.ignores) {
                (true, false) => call(instruction, per_access, increment::<true, false>(counter)),
                (true, true) => call(instruction, per_access, increment::<true, true>(counter)),
                (false, false) => call(instruction, per_access, increment::<false, false>(counter)),
                (false, true) => call(instruction, per_access, increment::<false, true>(counter)),
            },
        }
    }

    /// New tallies, which last until QEMU exits.
    pub fn batch(self) -> Vec<Tally> {
        let is_inline = self.may_be_inline && !self.ignores;
        match is_inline.then(|| Scoreboard::new(TALLIES_PER_BATCH)).flatten() {
            Some(board) => (0..TALLIES_PER_BATCH).map(|it| Tally::Inline(board.slot(it))).collect(),
            None => {
                let counters = Vec::from_iter((0..TALLIES_PER_BATCH).map(|_| Counter::default()));
                counters.leak().iter().map(Tally::Called).collect()
            }
        }
    }
}

/// The callback that counts a run. It runs for every segment, so it is specialized at compile time.
fn increment<const ONE_THREAD: bool, const IGNORES: bool>(runs: &'static Counter) -> impl Callback {
    move |_: &Vcpu| {
        let count = if IGNORES && is_beneath() { &runs.beneath_ignored } else { &runs.elsewhere };
        if ONE_THREAD {
            count.store(count.load(Relaxed) + 1, Relaxed);
        } else {
            count.fetch_add(1, Relaxed);
        }
    }
}
