//! Completes the stacks of samples in a trap's exit code. While that code restores registers, the
//! unwind rules may not find the code to be resumed. Such a sample waits for the instruction that
//! returns, such as `sret`, where every register is restored and the walk succeeds.

use qperf_format::address::Location;
use qperf_format::recording::{Sample, WalkEnd};

use super::tasks::Tasks;

/// The most bytes of code that restore registers before a return from a trap.
const LONGEST_EXIT_CODE: u64 = 1024;
/// The most instructions from a sample in a function that exit code calls until the return.
const LONGEST_EXIT_CALL: u64 = 256;
const MOST_WAITING: usize = 1024;

#[derive(Default)]
pub struct Returning {
    /// The samples that wait for the return, each with whether its task is known.
    pub waiting: Vec<(Sample, bool)>,
}

impl Returning {
    /// Whether the walk has failed in the way that it does in exit code.
    pub fn may_complete(sample: &Sample) -> bool {
        matches!(sample.end, WalkEnd::TrapStateLost | WalkEnd::TrapFromUnknownCode)
            && sample.cpu.is_some()
    }

    /// Stops waiting if a later sample shows that no return is coming.
    pub fn expire(&mut self, later: &Sample, tasks: &mut Tasks) {
        let is_overtaken =
            |(first, _): &(Sample, bool)| !later.stack.iter().any(|&it| is_on_the_way(first, it));
        if self.waiting.len() >= MOST_WAITING || self.waiting.first().is_some_and(is_overtaken) {
            self.release(tasks);
        }
    }

    /// Copies the callers in `stack`, which was walked at a return on this vCPU, to its samples.
    /// `now` is the thread's instruction count.
    pub fn complete(&mut self, cpu: Option<u32>, now: u64, stack: &[Location], end: WalkEnd) {
        for (sample, _) in &mut self.waiting {
            let is_near = sample.stack.len() == 1
                || now.abs_diff(sample.moment.instructions) <= LONGEST_EXIT_CALL;
            if sample.cpu == cpu && is_near && is_on_the_way(sample, stack[0]) {
                sample.stack.extend(&stack[1..]);
                sample.end = end;
            }
        }
    }

    /// Passes all waiting samples on, complete or not.
    pub fn release(&mut self, tasks: &mut Tasks) {
        self.waiting.drain(..).for_each(|(sample, is_known)| tasks.store(&sample, is_known));
    }
}

/// Whether `later` may be further along in the exit code in which the sample was taken.
fn is_on_the_way(sample: &Sample, later: Location) -> bool {
    let exit_code = sample.stack[sample.stack.len() - 1];
    later.module() == exit_code.module()
        && later.bits().wrapping_sub(exit_code.bits()) < LONGEST_EXIT_CODE
}
