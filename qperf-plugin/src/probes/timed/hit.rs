//! A [`Hit`] is a vCPU reaching an instruction at which a span (a timed interval) may start or end.
//! A [`Reading`] holds the clocks at that instant, and two readings make a span.

use std::sync::Arc;
use std::time::Instant;

use qperf_format::recording::{Moment, Sample, Span, SpanKind, Task};

use crate::guest::{Guest, LiveMachine, Machine, Point, fold_helpers};
use crate::qemu::Vcpu;
use crate::sampling::{Sampler, Stamp};

pub struct Hit<'a> {
    pub guest: &'static Guest,
    pub sampler: &'a mut Sampler,
    pub vcpu: &'a Vcpu,
    pub point: &'a Point,
    pub stamp: Stamp,
}

impl Hit<'_> {
    pub fn machine(&self) -> LiveMachine<'_> {
        self.sampler.machine(self.vcpu)
    }

    pub fn moment(&self) -> Moment {
        self.sampler.moment(Instant::now())
    }

    /// The running task, if the guest's `task_switch` hook or a switch has named it.
    pub fn known_task(&self) -> Option<Task> {
        self.sampler.tasks.known(Some(self.stamp.cpu))
    }

    /// The running task, from the kernel's own data.
    pub fn read_task(&self) -> Option<Task> {
        self.sampler.read_task(self.point, self.vcpu, self.stamp.cpu)
    }

    /// Walks the running stack into the sample.
    pub fn walk(&mut self, sample: &mut Sample) {
        sample.mode = self.machine().mode(self.guest.arch);
        (sample.stack, sample.end) = self.sampler.walk(self.point, self.vcpu);
        fold_helpers(&self.guest.locator, &mut sample.stack, 0);
    }
}

/// Every clock at one end of a span.
#[derive(Clone, Default)]
pub struct Reading {
    pub stamp: Stamp,
    /// The serial number of the running task, and the instructions that this task has run.
    pub context: u64,
    pub task_instructions: u64,
    pub task: Option<Arc<Task>>,
}

#[derive(Clone, Default)]
pub struct SpanStart {
    pub reading: Reading,
    pub moment: Moment,
}

impl SpanStart {
    /// A span from this start until `end_nanos`.
    pub fn span(&self, kind: SpanKind, end_nanos: u64) -> Span {
        let Reading { stamp, context, task, .. } = &self.reading;
        let task = task.as_deref().cloned();
        Span {
            kind,
            start_nanos: stamp.nanos,
            elapsed_nanos: end_nanos.saturating_sub(stamp.nanos),
            context: *context,
            sample: Sample { moment: self.moment, cpu: Some(stamp.cpu), task, ..Sample::default() },
            ..Span::default()
        }
    }

    /// A span with its instruction count. Without a count, the span is recorded as unfinished.
    pub fn measured(&self, kind: SpanKind, end_nanos: u64, instructions: Option<u64>) -> Span {
        let Some(instructions) = instructions else { return self.unfinished(kind) };
        Span { instructions, ..self.span(kind, end_nanos) }
    }

    pub fn unfinished(&self, kind: SpanKind) -> Span {
        Span { is_unfinished: true, ..self.span(kind, 0) }
    }

    /// The instructions that the starting task ran until `end`. `None` if `end` is in another task.
    pub fn task_instructions(&self, end: &Reading) -> Option<u64> {
        let since = self.reading.task_instructions;
        (end.context == self.reading.context).then(|| end.task_instructions.saturating_sub(since))
    }

    /// The instructions that the starting vCPU ran until `end`, or those of the task if it has
    /// moved to another vCPU.
    pub fn vcpu_instructions(&self, end: &Reading) -> Option<u64> {
        let (start, now) = (self.reading.stamp, end.stamp);
        let of_vcpu =
            (start.cpu == now.cpu).then(|| now.instructions.saturating_sub(start.instructions));
        of_vcpu.or(self.task_instructions(end))
    }
}
