//! Follows tasks from vCPU to vCPU, to count each one's own instructions and the time that it is
//! switched out.
//!
//! A task leaves where it enters a function that switches, and is back when that call returns. In
//! between, its vCPU runs a new context. Unless a task comes back, that context is a new task.

use std::collections::BTreeMap;
use std::sync::Arc;

use qperf_format::event::EventKind;
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Sample, Span, SpanKind, Task};
use qperf_format::timing::Purpose;

use super::here::{Here, Reading, Start};
use super::hook::Hook;
use crate::guest::Machine;

/// No switch takes more instructions than this. A context that ran for longer was a task.
const LONGEST_SWITCH: u64 = 20_000;
const MOST_PARKED: usize = 1 << 16;

#[derive(Default)]
struct Context {
    serial: u64,
    /// Up to the start of its present turn.
    instructions: u64,
    task: Option<Arc<Task>>,
    is_idle: bool,
    is_ending: bool,
    /// Its instructions at the entry and the return of the call that ended last.
    last_call: (u64, u64),
}

struct Turn {
    context: Context,
    start: Start,
    follows_switch: bool,
    /// The turn before it, for as long as that one's task may prove not to have left.
    before: Option<(Start, bool)>,
}

/// A task that is switched out.
pub struct Parked {
    context: Context,
    left: Start,
    /// Its stack, if sleeps are recorded.
    stack: Option<Sample>,
}

#[derive(Default)]
pub struct Contexts {
    records_sleeps: bool,
    boot_becomes_idle: bool,
    /// Whether tasks that nothing names get numbers.
    numbers_tasks: bool,
    hook: Hook,
    /// By vCPU.
    turns: BTreeMap<u32, Turn>,
    /// By their ids, the tasks that left without a change of stack being seen.
    parked: BTreeMap<u64, Parked>,
    serials: u64,
    numbers: u64,
}

impl Contexts {
    pub fn new(Plan { settings, timing, tasks, .. }: &Plan) -> Self {
        let has_switch_function = timing.functions.iter().any(|it| it.purpose == Purpose::Switch);
        Self {
            records_sleeps: settings.events.iter().any(|it| it.kind == EventKind::OffCpu),
            boot_becomes_idle: timing.boot_becomes_idle,
            numbers_tasks: has_switch_function && tasks.reading.is_none(),
            hook: Hook::new(has_switch_function),
            ..Self::default()
        }
    }

    /// Whether it is a function that shows a switch, and not the hook.
    pub fn follows_functions(&self) -> bool {
        !self.hook.is_the_switch()
    }

    pub fn reading(&mut self, here: &Here) -> Reading {
        let turn = self.turn(here);
        if turn.context.task.as_deref().is_none_or(|it| *it == Task::Nobody) {
            self.name(here);
        }
        self.turn(here).reading(here)
    }

    pub fn is_running(&self, serial: u64) -> bool {
        self.turns.values().any(|turn| turn.context.serial == serial)
    }

    pub fn expect_end(&mut self, here: &Here) {
        self.turn(here).context.is_ending = true;
    }

    /// Notes a call by its task's instructions. Says whether it began inside the one that ended last,
    /// which no single task can do.
    pub fn ends_out_of_order(&mut self, here: &Here, (start, end): (u64, u64)) -> bool {
        let last = std::mem::replace(&mut self.turn(here).context.last_call, (start, end));
        last.0 < start && start < last.1 && last.1 < end
    }

    /// Called as the running task enters a function that switches.
    pub fn leave(&mut self, here: &mut Here, out: &mut Vec<Span>) -> Parked {
        self.name(here);
        let since = self.turn(here).start.reading.stamp.instructions;
        if let Some(task) = self.hook.own_task(here, since) {
            self.turn(here).context.task = task.map(Arc::new);
        }
        self.park(here, out)
    }

    /// Called as that function returns.
    pub fn come_back(&mut self, here: &Here, parked: Parked, out: &mut Vec<Span>) {
        let has_stayed = |it: &(Start, bool)| it.0.reading.context == parked.context.serial;
        let has_stayed = self.turn(here).before.as_ref().is_some_and(has_stayed);
        let now = here.sampler.read_task(here.point, here.vcpu, here.stamp.cpu);
        // A kernel that switches as it returns from a trap only picks the next task here.
        match (has_stayed, now.as_ref().and_then(id_of)) {
            (true, Some(id)) if Some(id) != parked.id() => self.swap(here, parked, id, now, out),
            (true, _) => self.stay(here, parked),
            (false, _) => self.resume(here, parked, now, out),
        }
    }

    /// Called at the hook, which has stated the task that runs from now on.
    pub fn follow_hook(&mut self, here: &mut Here, out: &mut Vec<Span>) {
        let (stated, is_the_switch) = (self.hook.follow(here), self.hook.is_the_switch());
        let Some(id) = stated.as_ref().and_then(id_of) else { return };
        let context = &mut self.turn(here).context;
        match context.task.as_deref() {
            Some(&Task::Stated { id: running, .. }) if is_the_switch && running != id => {
                let parked = self.park(here, out);
                self.swap(here, parked, id, stated, out);
            }
            _ => (context.task, context.is_idle) = (stated.map(Arc::new), false),
        }
    }

    /// Ends all turns, and the sleeps of these tasks and of those that are kept here.
    pub fn end<'a>(
        &'a self,
        others: impl Iterator<Item = &'a Parked>,
        nanos: u64,
        out: &mut Vec<Span>,
    ) {
        for turn in self.turns.values() {
            out.extend(turn.span_before());
            out.push(Span { is_unfinished: true, ..turn.span(nanos) });
        }
        let sleeps = others.chain(self.parked.values()).filter(|it| !it.context.is_ending);
        let sleeps = sleeps.filter_map(|parked| parked.sleep(nanos));
        out.extend(sleeps.map(|sleep| Span { is_unfinished: true, ..sleep }));
    }

    /// Starts them again after a pause.
    pub fn restart<'a>(
        &'a mut self,
        others: impl Iterator<Item = &'a mut Parked>,
        (nanos, moment): (u64, Moment),
    ) {
        self.turns.values_mut().for_each(|turn| (turn.before, turn.follows_switch) = (None, false));
        let sleeps = others.chain(self.parked.values_mut()).map(|parked| &mut parked.left);
        for start in sleeps.chain(self.turns.values_mut().map(|turn| &mut turn.start)) {
            (start.reading.stamp.nanos, start.moment) = (nanos, moment);
        }
    }

    fn turn(&mut self, here: &Here) -> &mut Turn {
        self.turns.entry(here.stamp.cpu).or_insert_with(|| {
            self.serials += 1;
            let context = Context {
                serial: self.serials,
                is_idle: self.boot_becomes_idle,
                ..Context::default()
            };
            let mut start = Start::default();
            start.reading.stamp.cpu = here.stamp.cpu;
            Turn { context, start, follows_switch: false, before: None }
        })
    }

    /// Reads the running task's name. Some kernels point to the next task before they switch, so one
    /// that has an id keeps it.
    pub fn name(&mut self, here: &Here) {
        let cpu = here.stamp.cpu;
        let (may_number, number) = (self.numbers_tasks, self.numbers + 1);
        let context = &mut self.turn(here).context;
        let found = match context.is_idle {
            true if context.task.is_some() => return,
            true => Some(Task::Nobody),
            false => here
                .sampler
                .known_task(cpu)
                .or_else(|| here.sampler.read_task(here.point, here.vcpu, cpu)),
        };
        let id = context.task.as_deref().and_then(id_of);
        match found {
            Some(task) if id.is_some() && id != id_of(&task) => {}
            Some(task) if context.task.as_deref().is_some_and(|it| has_same_name(it, &task)) => {}
            Some(task) => context.task = Some(task.into()),
            None if may_number && context.task.is_none() => {
                let address_space = here.machine().address_space(here.guest.arch);
                context.task = Some(
                    Task::Observed { id: Some(number), name: String::new(), address_space }.into(),
                );
                self.numbers = number;
            }
            None => {}
        }
    }

    fn park(&mut self, here: &mut Here, out: &mut Vec<Span>) -> Parked {
        let left = Start { reading: self.turn(here).reading(here), moment: here.moment() };
        let wants_stack = self.records_sleeps && !self.turn(here).context.is_idle;
        let mut stack = wants_stack.then(Sample::default);
        stack.iter_mut().for_each(|sample| here.walk(sample));

        self.serials += 1;
        let context = Context { serial: self.serials, ..Context::default() };
        let turn = self.turn(here);
        out.extend(turn.span_before());
        let before = Some((turn.named_start(), turn.follows_switch));
        let next = Turn { context, start: left.clone(), follows_switch: true, before };
        let context = std::mem::replace(turn, next).context;
        let instructions = left.reading.task_instructions;
        Parked { context: Context { instructions, ..context }, left, stack }
    }

    /// The call switched to no other task.
    fn stay(&mut self, here: &Here, Parked { context, left, .. }: Parked) {
        let turn = self.turn(here);
        if let Some((start, follows_switch)) = turn.before.take() {
            let ran =
                left.reading.stamp.instructions.saturating_sub(start.reading.stamp.instructions);
            let context = Context { instructions: context.instructions - ran, ..context };
            *turn = Turn { context, start, follows_switch, before: None };
        }
    }

    /// The instructions of the switch itself count for the task that comes back.
    fn resume(&mut self, here: &Here, mut parked: Parked, now: Option<Task>, out: &mut Vec<Span>) {
        let turn = self.turn(here);
        out.extend(turn.span_before());
        turn.before = None;
        if here.stamp.instructions.saturating_sub(turn.start.reading.stamp.instructions)
            > LONGEST_SWITCH
        {
            out.push(turn.span(here.stamp.nanos));
            (turn.start, turn.follows_switch) =
                (Start { reading: turn.reading(here), moment: here.moment() }, true);
        }
        if let Some(task) = now.filter(|_| !parked.context.is_idle) {
            parked.context.task = Some(task.into());
        }
        out.extend(parked.sleep(turn.start.reading.stamp.nanos));
        turn.context = parked.context;
    }

    /// Keeps one task by its id, and goes on with the one that has `id`.
    fn swap(
        &mut self,
        here: &Here,
        leaving: Parked,
        id: u64,
        task: Option<Task>,
        out: &mut Vec<Span>,
    ) {
        match self.parked.remove(&id) {
            Some(parked) => self.resume(here, parked, task, out),
            None => self.turn(here).context.task = task.map(Arc::new),
        }
        if self.parked.len() >= MOST_PARKED {
            self.parked.pop_first();
        }
        self.parked.extend(leaving.id().map(|id| (id, leaving)));
    }
}

impl Turn {
    fn reading(&self, here: &Here) -> Reading {
        let Context { serial, instructions, task, .. } = &self.context;
        let ran = here.stamp.instructions.saturating_sub(self.start.reading.stamp.instructions);
        Reading {
            stamp: here.stamp,
            context: *serial,
            task_instructions: instructions + ran,
            task: task.clone(),
        }
    }

    /// Whose turn it is may be learned only after it has begun.
    fn named_start(&self) -> Start {
        let mut start = self.start.clone();
        (start.reading.context, start.reading.task) =
            (self.context.serial, self.context.task.clone());
        start
    }

    fn span(&self, end_nanos: u64) -> Span {
        Span {
            key: self.follows_switch.into(),
            ..self.named_start().span(SpanKind::Turn, end_nanos)
        }
    }

    fn span_before(&self) -> Option<Span> {
        let (start, follows_switch) = self.before.as_ref()?;
        Some(Span {
            key: (*follows_switch).into(),
            ..start.span(SpanKind::Turn, self.start.reading.stamp.nanos)
        })
    }
}

impl Parked {
    fn id(&self) -> Option<u64> {
        id_of(self.context.task.as_ref()?)
    }

    fn sleep(&self, end_nanos: u64) -> Option<Span> {
        let (stack, span) = (self.stack.clone()?, self.left.span(SpanKind::Sleep, end_nanos));
        let (task, Sample { moment, cpu, .. }) =
            (self.context.task.as_deref().cloned(), span.sample);
        Some(Span { sample: Sample { moment, cpu, task, ..stack }, ..span })
    }
}

fn id_of(task: &Task) -> Option<u64> {
    match *task {
        Task::Stated { id, .. } => Some(id),
        Task::Observed { id, .. } => id,
        Task::AddressSpace(_) | Task::Nobody => None,
    }
}

/// A program gets its page tables before its name.
fn has_same_name(one: &Task, other: &Task) -> bool {
    match (one, other) {
        (
            Task::Observed { id, name, .. },
            Task::Observed { id: other_id, name: other_name, .. },
        ) => (id, name) == (other_id, other_name),
        _ => one == other,
    }
}
