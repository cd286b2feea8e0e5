//! The place in the guest at which something is timed, and how spans are made there.

use std::sync::Arc;
use std::time::Instant;

use qperf_format::recording::{Moment, Sample, Span, SpanKind, Task};

use crate::guest::{Guest, LiveMachine, Machine, Point, fold_helpers};
use crate::qemu::Vcpu;
use crate::sampling::{Sampler, Stamp};

pub struct Here<'a> {
    pub guest: &'static Guest,
    pub sampler: &'a mut Sampler,
    pub vcpu: &'a Vcpu,
    pub point: &'a Point,
    pub stamp: Stamp,
}

impl Here<'_> {
    pub fn machine(&self) -> LiveMachine<'_> {
        self.sampler.machine(self.vcpu)
    }

    pub fn moment(&self) -> Moment {
        self.sampler.moment(Instant::now())
    }

    /// Gives the sample the stack that is running.
    pub fn walk(&mut self, sample: &mut Sample) {
        let machine = self.machine();
        sample.mode = machine.mode(self.guest.arch);
        (sample.stack, sample.end) = self.sampler.walk(self.point, self.vcpu);
        fold_helpers(&self.guest.locator, &mut sample.stack, 0);
    }
}

/// Every clock at one end of a span.
#[derive(Clone, Default)]
pub struct Reading {
    pub stamp: Stamp,
    /// The running task, and the instructions that it has run.
    pub context: u64,
    pub task_instructions: u64,
    pub task: Option<Arc<Task>>,
}

#[derive(Clone, Default)]
pub struct Start {
    pub reading: Reading,
    pub moment: Moment,
}

impl Start {
    /// A span from here to this time.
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

    pub fn unfinished(&self, kind: SpanKind) -> Span {
        Span { is_unfinished: true, ..self.span(kind, 0) }
    }

    /// The instructions of its task until `end`, if that is in the same task.
    pub fn of_task_until(&self, end: &Reading) -> Option<u64> {
        let since = self.reading.task_instructions;
        (end.context == self.reading.context).then(|| end.task_instructions.saturating_sub(since))
    }

    /// Those of its vCPU, or of its task if that has moved to another.
    pub fn of_vcpu_until(&self, end: &Reading) -> Option<u64> {
        let (start, now) = (self.reading.stamp, end.stamp);
        let of_vcpu =
            (start.cpu == now.cpu).then(|| now.instructions.saturating_sub(start.instructions));
        of_vcpu.or(self.of_task_until(end))
    }
}
