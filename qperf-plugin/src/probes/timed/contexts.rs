//! Follows tasks through context switches and from vCPU to vCPU, to count each task's own
//! instructions and the time for which it is switched out.
//!
//! A task leaves when it enters a function that switches, and is back when that call returns. In
//! between, its vCPU is given a new [`Context`]. If another task's call then returns on that vCPU,
//! that task's context takes the place of the new one. If none does, the new context is a new task.

use std::collections::BTreeMap;
use std::sync::Arc;

use qperf_format::event::EventKind;
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Sample, Span, Task};
use qperf_format::timing::Purpose;

use super::hit::{Hit, Reading, SpanStart};
use super::hook::SwitchHook;
use super::time_slice::{Context, SwitchedOut, TimeSlice};
use crate::guest::Machine;

/// No switch takes more instructions than this. A context that ran for longer was a task.
const LONGEST_SWITCH: u64 = 20_000;
const MOST_SWITCHED_OUT: usize = 1 << 16;

#[derive(Default)]
pub struct Contexts {
    records_sleeps: bool,
    boot_becomes_idle: bool,
    /// Whether tasks get serial numbers as ids, because the kernel's own ids cannot be read.
    numbers_tasks: bool,
    hook: SwitchHook,
    /// The running time slice of each vCPU.
    slices: BTreeMap<u32, TimeSlice>,
    /// By id, the tasks that were switched out with no call still open, as at `task_switch`. A task
    /// that waits inside a function that switches is stored with that open call instead.
    switched_out: BTreeMap<u64, SwitchedOut>,
    /// How many contexts there have been, and how many tasks have been given a number.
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
            hook: SwitchHook::new(has_switch_function),
            ..Self::default()
        }
    }

    /// Whether switches are seen at a function that switches, and not at the `task_switch` hook.
    pub fn follows_functions(&self) -> bool {
        !self.hook.is_the_switch
    }

    pub fn reading(&mut self, hit: &Hit) -> Reading {
        if self.slice(hit).context.task.as_deref().is_none_or(|it| *it == Task::Nobody) {
            self.update_task(hit);
        }
        self.slice(hit).reading(hit)
    }

    pub fn is_running(&self, serial: u64) -> bool {
        self.slices.values().any(|slice| slice.context.serial == serial)
    }

    pub fn expect_task_exit(&mut self, hit: &Hit) {
        self.slice(hit).context.is_ending = true;
    }

    /// Records a finished call by its task's instruction counts. Says whether the call began inside
    /// the previous one yet outlasted it, which shows a switch of tasks that was not seen.
    pub fn ends_out_of_order(&mut self, hit: &Hit, (start, end): (u64, u64)) -> bool {
        let last = std::mem::replace(&mut self.slice(hit).context.last_call, (start, end));
        last.0 < start && start < last.1 && last.1 < end
    }

    /// Called as the running task enters a function that switches.
    pub fn leave(&mut self, hit: &mut Hit, out: &mut Vec<Span>) -> SwitchedOut {
        self.update_task(hit);
        let since = self.slice(hit).start.reading.stamp.instructions;
        if let Some(task) = self.hook.own_task(hit, since) {
            self.slice(hit).context.task = task.map(Arc::new);
        }
        self.switch_out(hit, out)
    }

    /// Called as a function that switches returns to the task that called it.
    pub fn come_back(&mut self, hit: &Hit, caller: SwitchedOut, out: &mut Vec<Span>) {
        let previous = self.slice(hit).previous.as_ref();
        let has_stayed = previous.is_some_and(|it| it.0.reading.context == caller.context.serial);
        let now = hit.read_task();
        match (has_stayed, now.as_ref().and_then(Task::id)) {
            // FreeRTOS's function only picks the next task, and the return from the trap switches.
            (true, Some(id)) if Some(id) != caller.id() => self.swap(hit, caller, now, out),
            (true, _) => self.stay(hit, caller),
            (false, _) => self.resume(hit, caller, now, out),
        }
    }

    /// Called at the guest's hook, which has just named the task that runs from now on.
    pub fn follow_hook(&mut self, hit: &mut Hit, out: &mut Vec<Span>) {
        // The hook's ids are not those that stacks were given.
        if !self.hook.was_called() {
            self.switched_out.clear();
        }
        let (stated, is_the_switch) = (self.hook.follow(hit), self.hook.is_the_switch);
        let Some(id) = stated.as_ref().and_then(Task::id) else { return };
        let context = &mut self.slice(hit).context;
        match context.task.as_deref() {
            Some(&Task::Stated { id: running, .. }) if is_the_switch && running != id => {
                let switched_out = self.switch_out(hit, out);
                self.swap(hit, switched_out, stated, out);
            }
            _ => (context.task, context.is_idle) = (stated.map(Arc::new), false),
        }
    }

    /// Called where the stack of `next` has taken the place of the stack of `last`. A guest that calls
    /// the hook tells of its switches itself.
    pub fn follow_stacks(&mut self, hit: &mut Hit, [last, next]: [Task; 2], out: &mut Vec<Span>) {
        if last.id() != next.id() && !self.hook.was_called() {
            self.slice(hit).context.task = Some(last.into());
            let switched_out = self.switch_out(hit, out);
            self.swap(hit, switched_out, Some(next), out);
        }
    }

    /// Adds unfinished spans for all time slices and sleeps. `others` are the switched-out tasks
    /// that are stored with open calls.
    pub fn unfinished<'a>(
        &'a self,
        others: impl Iterator<Item = &'a SwitchedOut>,
        nanos: u64,
        out: &mut Vec<Span>,
    ) {
        for slice in self.slices.values() {
            out.extend(slice.previous_span());
            out.push(Span { is_unfinished: true, ..slice.span(nanos) });
        }
        let sleeps = others.chain(self.switched_out.values()).filter(|it| !it.context.is_ending);
        let sleeps = sleeps.filter_map(|switched_out| switched_out.sleep(nanos));
        out.extend(sleeps.map(|sleep| Span { is_unfinished: true, ..sleep }));
    }

    /// Starts all time slices and sleeps again after a pause.
    pub fn restart<'a>(
        &'a mut self,
        others: impl Iterator<Item = &'a mut SwitchedOut>,
        (nanos, moment): (u64, Moment),
    ) {
        for slice in self.slices.values_mut() {
            (slice.previous, slice.follows_switch) = (None, false);
        }
        let sleeps = others.chain(self.switched_out.values_mut()).map(|task| &mut task.since);
        for start in sleeps.chain(self.slices.values_mut().map(|slice| &mut slice.start)) {
            (start.reading.stamp.nanos, start.moment) = (nanos, moment);
        }
    }

    fn slice(&mut self, hit: &Hit) -> &mut TimeSlice {
        self.slices.entry(hit.stamp.cpu).or_insert_with(|| {
            self.serials += 1;
            let (serial, is_idle) = (self.serials, self.boot_becomes_idle);
            let context = Context { serial, is_idle, ..Context::default() };
            let mut start = SpanStart::default();
            start.reading.stamp.cpu = hit.stamp.cpu;
            TimeSlice { context, start, follows_switch: false, previous: None }
        })
    }

    /// Reads the running task's name. Some kernels point to the next task before they switch, so a
    /// context whose task has an id never takes another id.
    pub fn update_task(&mut self, hit: &Hit) {
        let (may_number, number) = (self.numbers_tasks, self.numbers + 1);
        let context = &mut self.slice(hit).context;
        let found = match context.is_idle {
            true if context.task.is_some() => return,
            true => Some(Task::Nobody),
            false => hit.known_task().or_else(|| hit.read_task()),
        };
        let id = context.task.as_deref().and_then(Task::id);
        match found {
            Some(task) if id.is_some() && id != task.id() => {}
            Some(task) if context.task.as_deref().is_some_and(|it| has_same_name(it, &task)) => {}
            Some(task) => context.task = Some(task.into()),
            None if may_number && context.task.is_none() => {
                let address_space = hit.machine().address_space(hit.guest.arch);
                let task = Task::Observed { id: Some(number), name: String::new(), address_space };
                context.task = Some(task.into());
                self.numbers = number;
            }
            None => {}
        }
    }

    /// Ends the running context's time slice, and starts a slice for a new context.
    fn switch_out(&mut self, hit: &mut Hit, out: &mut Vec<Span>) -> SwitchedOut {
        let since = SpanStart { reading: self.slice(hit).reading(hit), moment: hit.moment() };
        let wants_stack = self.records_sleeps && !self.slice(hit).context.is_idle;
        let mut stack = wants_stack.then(Sample::default);
        stack.iter_mut().for_each(|sample| hit.walk(sample));

        self.serials += 1;
        let context = Context { serial: self.serials, ..Context::default() };
        let slice = self.slice(hit);
        out.extend(slice.previous_span());
        let previous = Some((slice.named_start(), slice.follows_switch));
        let next = TimeSlice { context, start: since.clone(), follows_switch: true, previous };
        let context = std::mem::replace(slice, next).context;
        let instructions = since.reading.task_instructions;
        SwitchedOut { context: Context { instructions, ..context }, since, stack }
    }

    /// Undoes `switch_out`, because the call has switched to no other task.
    fn stay(&mut self, hit: &Hit, SwitchedOut { mut context, since, .. }: SwitchedOut) {
        let slice = self.slice(hit);
        if let Some((start, follows_switch)) = slice.previous.take() {
            let (began, left) = (start.reading.stamp, since.reading.stamp);
            context.instructions -= left.instructions.saturating_sub(began.instructions);
            *slice = TimeSlice { context, start, follows_switch, previous: None };
        }
    }

    /// Gives the running slice to a task that is back, so the switch's own instructions count for
    /// that task. `now` is the task as the kernel names it at present.
    fn resume(&mut self, hit: &Hit, mut task: SwitchedOut, now: Option<Task>, out: &mut Vec<Span>) {
        let slice = self.slice(hit);
        out.extend(slice.previous_span());
        slice.previous = None;
        if slice.instructions(hit) > LONGEST_SWITCH {
            out.push(slice.span(hit.stamp.nanos));
            slice.start = SpanStart { reading: slice.reading(hit), moment: hit.moment() };
            slice.follows_switch = true;
        }
        if now.is_some() && !task.context.is_idle {
            task.context.task = now.map(Arc::new);
        }
        out.extend(task.sleep(slice.start.reading.stamp.nanos));
        slice.context = task.context;
    }

    /// Stores `leaving` under its id, and goes on with the task `next`, which may be a new one.
    fn swap(&mut self, hit: &Hit, leaving: SwitchedOut, next: Option<Task>, out: &mut Vec<Span>) {
        match next.as_ref().and_then(Task::id).and_then(|id| self.switched_out.remove(&id)) {
            Some(switched_out) => self.resume(hit, switched_out, next, out),
            None => self.slice(hit).context.task = next.map(Arc::new),
        }
        if self.switched_out.len() >= MOST_SWITCHED_OUT {
            self.switched_out.pop_first();
        }
        self.switched_out.extend(leaving.id().map(|id| (id, leaving)));
    }
}

/// Compares tasks without their address spaces. In `exec`, a task gets the new program's page
/// tables before it gets that program's name.
fn has_same_name(one: &Task, other: &Task) -> bool {
    match (one, other) {
        (Task::Observed { name, .. }, Task::Observed { name: other_name, .. }) => {
            one.id() == other.id() && name == other_name
        }
        _ => one == other,
    }
}
