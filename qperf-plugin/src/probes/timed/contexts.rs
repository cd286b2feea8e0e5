//! Follows tasks through context switches and from vCPU to vCPU, to count each task's own
//! instructions and the time for which it is switched out.
//!
//! When a task leaves, its vCPU is given a new [`Context`]. If another task then comes back on that
//! vCPU, its context takes the place of the new one. If none does, the new context is a new task.
//!
//! The counted stacks tell where tasks leave and come back. Where one function is known to make all
//! switches, its entries and returns do that at less cost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use qperf_format::address::Location;
use qperf_format::event::EventKind;
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Sample, Span, Task, WalkEnd};
use qperf_format::settings::Callchain;

use super::hit::{Hit, Reading, SpanStart};
use super::hook::SwitchHook;
use super::time_slice::{Context, SwitchedOut, TimeSlice};
use crate::guest::{Machine, evict_if_full, fold_helpers};
use crate::sampling::{Switch, TaskKey};

/// No switch takes more instructions than this. A context that ran for longer was a task.
const LONGEST_SWITCH: u64 = 20_000;
/// Between two tasks, code that runs for no task or on a stack of its own belongs to the switch if it
/// has no more instructions than this.
const LONGEST_INTERLUDE: u64 = 200;
const MOST_SWITCHED_OUT: usize = 1 << 16;

#[derive(Default)]
pub struct Contexts {
    pub follows_stacks: bool,
    records_sleeps: bool,
    is_flat: bool,
    boot_becomes_idle: bool,
    /// Whether tasks get serial numbers as ids, because the kernel's own ids cannot be read.
    numbers_tasks: bool,
    hook: SwitchHook,
    /// The running time slice of each vCPU.
    slices: BTreeMap<u32, TimeSlice>,
    /// The tasks that are switched out. One that waits inside a watched function that switches is
    /// stored with that open call instead.
    switched_out: BTreeMap<TaskKey, SwitchedOut>,
    /// By serial number, the instructions that each context had run when it was last switched out.
    instructions_at_switch: HashMap<u64, u64>,
    /// How many contexts there have been, and how many tasks have been given a number.
    serials: u64,
    numbers: u64,
}

impl Contexts {
    pub fn new(plan @ Plan { settings, timing, tasks, .. }: &Plan) -> Self {
        Self {
            follows_stacks: plan.needs_stacks_for_switches(),
            records_sleeps: settings.events.iter().any(|it| it.kind == EventKind::OffCpu),
            is_flat: settings.callchain == Callchain::Leaf,
            boot_becomes_idle: timing.boot_becomes_idle,
            numbers_tasks: tasks.reading.is_none(),
            ..Self::default()
        }
    }

    /// Whether switches are seen at the `task_switch` hook, and nowhere else.
    pub fn follows_hook(&self) -> bool {
        self.hook.is_the_switch
    }

    pub fn reading(&mut self, hit: &Hit, out: &mut Vec<Span>) -> Reading {
        self.switch_to_idle(hit, out);
        if self.slice(hit).context.task.as_deref().is_none_or(|it| *it == Task::Nobody) {
            self.update_task(hit);
        }
        self.slice(hit).reading(hit)
    }

    /// The instructions that the task of `start` has run from there until `end`, if they are known.
    pub fn own_instructions(&self, start: &SpanStart, end: &Reading) -> Option<u64> {
        let until_switch = || self.instructions_at_switch.get(&start.reading.context);
        let since = start.reading.task_instructions;
        start.task_instructions(end).or_else(|| Some(until_switch()?.saturating_sub(since)))
    }

    /// Whether a call that began at `start` ends on what was taken for another task's stack.
    pub fn has_lost_track(&mut self, hit: &Hit, start: &SpanStart) -> bool {
        let context = &self.slice(hit).context;
        context.serial != start.reading.context && matches!(context.key, Some(TaskKey::Stack(_)))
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
        self.name_leaving_task(hit);
        self.switch_out_here(hit, out)
    }

    /// Called as a function that switches returns to the task that called it.
    pub fn come_back(&mut self, hit: &Hit, caller: SwitchedOut, out: &mut Vec<Span>) {
        let previous = self.slice(hit).previous.as_ref();
        let has_stayed = previous.is_some_and(|it| it.0.reading.context == caller.context.serial);
        let now = hit.read_task();
        match (has_stayed, now.as_ref().and_then(Task::id)) {
            // FreeRTOS's function only picks the next task, and the return from the trap switches.
            (true, Some(id)) if Some(id) != caller.id() => {
                self.arrive(hit, TaskKey::Id(id), now, out);
                self.store(caller.id().map(TaskKey::Id), caller);
            }
            (true, _) => self.stay(hit, caller),
            (false, _) => self.resume(hit, caller, now, out),
        }
    }

    /// Called at the guest's hook, which has just named the task that runs from now on.
    pub fn follow_hook(&mut self, hit: &mut Hit, out: &mut Vec<Span>) {
        let (stated, is_the_switch) = (self.hook.follow(hit), self.hook.is_the_switch);
        let Some(id) = stated.as_ref().and_then(Task::id) else { return };
        let context = &mut self.slice(hit).context;
        match context.task.as_deref() {
            Some(&Task::Stated { id: running, .. }) if is_the_switch && running != id => {
                let leaving = self.switch_out_here(hit, out);
                self.arrive(hit, TaskKey::Id(id), stated, out);
                self.store(Some(TaskKey::Id(running)), leaving);
            }
            _ => (context.task, context.is_idle) = (stated.map(Arc::new), false),
        }
    }

    /// Called where the counted stacks show a switch.
    pub fn follow_stacks(
        &mut self,
        hit: &Hit,
        Switch { last, next, stack }: Switch,
        out: &mut Vec<Span>,
    ) {
        if self.follows_hook() {
            return;
        }
        self.switch_to_idle(hit, out);
        let slice = self.slice(hit);
        let (context, is_brief) = (&mut slice.context, slice.follows_switch);
        if last.key != TaskKey::Idle && !matches!(context.key, Some(TaskKey::Id(_))) {
            context.key = Some(last.key);
            context.is_idle |= last.task == Some(Task::Nobody);
            context.task = last.task.map(Arc::new).or(context.task.take());
        }
        let (key, now) = (context.key, slice.now(hit));
        let is_brief = is_brief && slice.instructions(hit) <= LONGEST_INTERLUDE;
        let (can_resume, stack) = (stack.is_some(), stack.and_then(|it| self.sleep_stack(hit, it)));
        self.slice(hit).idle_since = None;
        if next.key == TaskKey::Idle {
            self.slice(hit).idle_since = Some((now, stack));
        } else if key != Some(next.key) {
            let leaving = (can_resume || !is_brief).then(|| {
                if self.numbers_tasks || self.hook.was_called() {
                    self.name_leaving_task(hit);
                }
                let since = self.slice(hit).now(hit);
                self.switch_out(hit, since, stack, out)
            });
            // The kernel's own data also has the task's address space.
            let id = next.task.as_ref().and_then(Task::id);
            let task = hit.read_task().filter(|it| id.is_some() && it.id() == id).or(next.task);
            self.arrive(hit, next.key, task, out);
            leaving.into_iter().for_each(|it| self.store(key.filter(|_| can_resume), it));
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
        let sleeps = others
            .chain(self.switched_out.values())
            .filter(|it| !it.context.is_ending && !it.context.is_boot);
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
            (slice.previous, slice.idle_since, slice.follows_switch) = (None, None, false);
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
            let context = Context { serial, is_idle, is_boot: true, ..Context::default() };
            let mut start = SpanStart::default();
            start.reading.stamp.cpu = hit.stamp.cpu;
            TimeSlice::new(context, start, false)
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

    /// Names the task whose time slice is about to end.
    fn name_leaving_task(&mut self, hit: &Hit) {
        self.update_task(hit);
        let since = self.slice(hit).start.reading.stamp.instructions;
        if let Some(task) = self.hook.own_task(hit, since) {
            self.slice(hit).context.task = task.map(Arc::new);
        }
    }

    /// The sample for a sleep on these frames, if the running context's sleeps are recorded.
    fn sleep_stack(
        &mut self,
        hit: &Hit,
        (mut stack, mut end): (Vec<Location>, WalkEnd),
    ) -> Option<Sample> {
        fold_helpers(&hit.guest.locator, &mut stack, 0);
        if self.is_flat {
            (stack, end) = (Vec::from_iter(stack.first().copied()), WalkEnd::NotWalked);
        }
        let is_wanted = !stack.is_empty() && !self.slice(hit).context.is_idle;
        is_wanted.then(|| Sample {
            mode: hit.machine().mode(hit.guest.arch),
            stack,
            end,
            ..Sample::default()
        })
    }

    /// Switches the running task out as of when the kernel said that none runs, if that has lasted.
    fn switch_to_idle(&mut self, hit: &Hit, out: &mut Vec<Span>) {
        let has_lasted = |(since, _): &mut (SpanStart, _)| {
            let (then, now) = (since.reading.stamp, hit.stamp);
            now.instructions.saturating_sub(then.instructions) > LONGEST_INTERLUDE
                || now.halts != then.halts
        };
        if let Some((since, stack)) = self.slice(hit).idle_since.take_if(has_lasted) {
            let leaving = self.switch_out(hit, since, stack, out);
            self.store(leaving.context.key, leaving);
            let context = &mut self.slice(hit).context;
            (context.task, context.is_idle) = (Some(Task::Nobody.into()), true);
        }
    }

    /// Switches the running task out, on the stack that a walk finds now.
    fn switch_out_here(&mut self, hit: &mut Hit, out: &mut Vec<Span>) -> SwitchedOut {
        let since = self.slice(hit).now(hit);
        let wants_stack = self.records_sleeps && !self.slice(hit).context.is_idle;
        let mut stack = wants_stack.then(Sample::default);
        stack.iter_mut().for_each(|sample| hit.walk(sample));
        self.switch_out(hit, since, stack, out)
    }

    /// Ends the running context's time slice at `since`, and starts a slice for a new context.
    fn switch_out(
        &mut self,
        hit: &Hit,
        since: SpanStart,
        stack: Option<Sample>,
        out: &mut Vec<Span>,
    ) -> SwitchedOut {
        self.serials += 1;
        let context = Context { serial: self.serials, ..Context::default() };
        let slice = self.slice(hit);
        out.extend(slice.previous_span());
        let previous = Some((slice.named_start(), slice.follows_switch));
        let next = TimeSlice { previous, ..TimeSlice::new(context, since.clone(), true) };
        let context = std::mem::replace(slice, next).context;
        let instructions = since.reading.task_instructions;
        evict_if_full(&mut self.instructions_at_switch).insert(context.serial, instructions);
        SwitchedOut { context: Context { instructions, ..context }, since, stack }
    }

    /// Undoes `switch_out`, because the call has switched to no other task.
    fn stay(&mut self, hit: &Hit, SwitchedOut { mut context, since, .. }: SwitchedOut) {
        let slice = self.slice(hit);
        if let Some((start, follows_switch)) = slice.previous.take() {
            let (began, left) = (start.reading.stamp, since.reading.stamp);
            context.instructions -= left.instructions.saturating_sub(began.instructions);
            *slice = TimeSlice::new(context, start, follows_switch);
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
            slice.start = slice.now(hit);
            slice.follows_switch = true;
        }
        if now.is_some() && !task.context.is_idle {
            task.context.task = now.map(Arc::new);
        }
        out.extend(task.sleep(slice.start.reading.stamp.nanos));
        slice.context = Context { is_boot: false, ..task.context };
    }

    /// Goes on with the task that has this key, which may be a new one.
    fn arrive(&mut self, hit: &Hit, key: TaskKey, task: Option<Task>, out: &mut Vec<Span>) {
        match self.switched_out.remove(&key) {
            Some(switched_out) => self.resume(hit, switched_out, task, out),
            None => self.slice(hit).context.task = task.map(Arc::new),
        }
        self.slice(hit).context.key = Some(key);
    }

    /// Stores a task until it comes back. One without a key cannot.
    fn store(&mut self, key: Option<TaskKey>, task: SwitchedOut) {
        if self.switched_out.len() >= MOST_SWITCHED_OUT {
            self.switched_out.pop_first();
        }
        self.switched_out.extend(key.map(|key| (key, task)));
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
