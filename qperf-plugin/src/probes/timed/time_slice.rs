//! A task while it runs on a vCPU ([`TimeSlice`]) and while it does not ([`SwitchedOut`]), and the
//! spans that record each.

use std::sync::Arc;

use qperf_format::recording::{Sample, Span, SpanKind, Task};

use super::hit::{Hit, Reading, SpanStart};
use crate::sampling::TaskKey;

/// One thread of execution in the guest, whether or not its name is known.
#[derive(Default)]
pub struct Context {
    /// Tells contexts apart. It is stored as [`Span::context`].
    pub serial: u64,
    /// The instructions that the context ran before its present time slice.
    pub instructions: u64,
    pub task: Option<Arc<Task>>,
    /// What the counted stacks know the task by.
    pub key: Option<TaskKey>,
    /// Whether the context is a vCPU's idle or scheduler loop, which is no task.
    pub is_idle: bool,
    /// Whether the context has booted its vCPU, and has not been resumed since. Many kernels abandon it.
    pub is_boot: bool,
    /// Whether the task has entered a function such as `do_exit`.
    pub is_ending: bool,
    /// The context's instruction counts at the entry and the return of the call that ended last.
    pub last_call: (u64, u64),
}

pub struct TimeSlice {
    pub context: Context,
    pub start: SpanStart,
    pub follows_switch: bool,
    /// The `start` and `follows_switch` of the slice before. That slice's span is deferred, since
    /// the function that switches may yet return without having switched.
    pub previous: Option<(SpanStart, bool)>,
    /// Since when the kernel has said that no task runs, and the task's stack then. That is a switch
    /// only if it lasts, since a kernel may say so during every switch.
    pub idle_since: Option<(SpanStart, Option<Sample>)>,
}

impl TimeSlice {
    pub fn new(context: Context, start: SpanStart, follows_switch: bool) -> Self {
        Self { context, start, follows_switch, previous: None, idle_since: None }
    }

    /// This instant, as the start of a span.
    pub fn now(&self, hit: &Hit) -> SpanStart {
        SpanStart { reading: self.reading(hit), moment: hit.moment() }
    }

    /// The instructions that the vCPU has run in this slice.
    pub fn instructions(&self, hit: &Hit) -> u64 {
        hit.stamp.instructions.saturating_sub(self.start.reading.stamp.instructions)
    }

    pub fn reading(&self, hit: &Hit) -> Reading {
        Reading {
            stamp: hit.stamp,
            context: self.context.serial,
            task_instructions: self.context.instructions + self.instructions(hit),
            task: self.context.task.clone(),
        }
    }

    /// The slice's start with its task, which may have been learned only after the slice began.
    pub fn named_start(&self) -> SpanStart {
        let mut start = self.start.clone();
        start.reading.context = self.context.serial;
        start.reading.task = self.context.task.clone();
        start
    }

    pub fn span(&self, end_nanos: u64) -> Span {
        let key = self.follows_switch.into();
        Span { key, ..self.named_start().span(SpanKind::Turn, end_nanos) }
    }

    pub fn previous_span(&self) -> Option<Span> {
        let (start, follows_switch) = self.previous.as_ref()?;
        let key = (*follows_switch).into();
        Some(Span { key, ..start.span(SpanKind::Turn, self.start.reading.stamp.nanos) })
    }
}

pub struct SwitchedOut {
    pub context: Context,
    pub since: SpanStart,
    /// The stack on which the task left, in a run with the event `off-cpu`.
    pub stack: Option<Sample>,
}

impl SwitchedOut {
    pub fn id(&self) -> Option<u64> {
        self.context.task.as_ref()?.id()
    }

    /// The span for `off-cpu`, if that event is recorded.
    pub fn sleep(&self, end_nanos: u64) -> Option<Span> {
        let (stack, span) = (self.stack.clone()?, self.since.span(SpanKind::Sleep, end_nanos));
        let Sample { moment, cpu, .. } = span.sample;
        let task = self.context.task.as_deref().cloned();
        Some(Span { sample: Sample { moment, cpu, task, ..stack }, ..span })
    }
}
