//! Carries out `--stop-after`: records a mark once the workload has had its share of the guest's time.

use std::sync::Mutex;

use qperf_format::plan::Deadline;
use qperf_format::recording::{MarkKind, SplitPoint};

use super::tracker::PhaseTracker;
use crate::qemu::Vcpu;
use crate::sampling::{Marks, Samplers, Timekeeper};
use crate::sync::lock;

/// QEMU puts at most this many instructions into a block.
const LONGEST_BLOCK: u64 = 512;

pub struct StopAfter {
    pub deadline: Deadline,
    pub samplers: &'static Samplers,
    pub timekeeper: &'static Timekeeper,
    pub tracker: &'static PhaseTracker,
    /// The workload's start, and the guest's time when it was seen. A hook can replace an earlier start.
    pub start: Mutex<Option<(SplitPoint, u64)>>,
}

impl StopAfter {
    /// Called wherever the workload may have started. Gives the time at which an open workload must stop.
    pub fn follow_start(&self, vcpu: &Vcpu) -> Option<u64> {
        let (point, mut start) = (self.tracker.open_since()?, lock(&self.start));
        if start.is_none_or(|(known, _)| known != point) {
            let is_reset = point == SplitPoint::Console(0);
            *start = Some((point, if is_reset { 0 } else { self.timekeeper.now().0 }));
            self.samplers.with(vcpu, |sampler| sampler.add_alarm(0));
        }
        start.map(|(_, nanos)| nanos.saturating_add(self.deadline.nanos))
    }

    /// Called at each poll. The next block is counted already, so the workload ends before the block in
    /// which its time is up.
    pub fn poll(&self, vcpu: &Vcpu, marks: &Marks) {
        let Some(end) = self.follow_start(vcpu) else { return };
        let now = self.timekeeper.now().0;
        match end.checked_sub(now) {
            None => {
                // A guest that was halted is seen only when it wakes.
                let was_running =
                    (now - end) >> self.deadline.instruction_shift <= 2 * LONGEST_BLOCK;
                marks.record(
                    vcpu,
                    MarkKind::Deadline,
                    if was_running { "running" } else { "" }.into(),
                );
            }
            Some(left) => {
                let instructions = (left >> self.deadline.instruction_shift) + 1;
                self.samplers.with(vcpu, |sampler| sampler.add_alarm(instructions));
            }
        }
    }
}
