//! Samples that fell on a trap's way out, where the rules may not find the code that is resumed. They
//! wait for the instruction that returns, at which all registers are that code's.

use qperf_format::address::Location;
use qperf_format::recording::{Sample, WalkEnd};

/// The most bytes of code that restore registers before a return from a trap.
const LONGEST_WAY_OUT: u64 = 1024;
const MOST_WAITING: usize = 1024;

/// Each sample is kept with whether its task is known.
#[derive(Default)]
pub struct Returning(Vec<(Sample, bool)>);

impl Returning {
    pub fn may_complete(sample: &Sample) -> bool {
        matches!(sample.end, WalkEnd::TrapStateLost | WalkEnd::TrapFromUnknownCode)
            && sample.stack.len() == 1
            && sample.cpu.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep(&mut self, sample: &Sample, is_task_known: bool) {
        self.0.push((sample.clone(), is_task_known));
    }

    /// Whether a later sample shows that no return is coming for those that wait.
    pub fn is_overtaken_by(&self, later: &Sample) -> bool {
        self.0.len() >= MOST_WAITING
            || self.0.first().is_some_and(|(first, _)| !is_on_the_way(first, later.stack[0]))
    }

    /// Gives them the callers in the stack of the instruction that returns on this vCPU.
    pub fn complete(&mut self, cpu: Option<u32>, stack: &[Location], end: WalkEnd) {
        for (sample, _) in &mut self.0 {
            if sample.cpu == cpu && is_on_the_way(sample, stack[0]) {
                sample.stack.extend(&stack[1..]);
                sample.end = end;
            }
        }
    }

    pub fn take(&mut self) -> Vec<(Sample, bool)> {
        std::mem::take(&mut self.0)
    }
}

/// Whether the code at `here` may be further along the way out on which the sample fell.
fn is_on_the_way(sample: &Sample, here: Location) -> bool {
    let there = sample.stack[0];
    here.module() == there.module() && here.bits().wrapping_sub(there.bits()) < LONGEST_WAY_OUT
}
