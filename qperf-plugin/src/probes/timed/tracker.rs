//! Turns the entries and returns of watched functions into spans (timed intervals): traced calls,
//! waits for locks and their hold times, and the time slices and sleeps of tasks. A *reading* is the
//! running task and its instruction counts at one instant, so a span's cost is the difference of two.

use std::collections::HashMap;

use qperf_format::address::Location;
use qperf_format::arch::{Arch, Mode};
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Span, SpanKind};
use qperf_format::settings::Callchain;
use qperf_format::timing::{Purpose, Reentry, WatchedFunction};

use super::contexts::Contexts;
use super::dispatch::{DEEPEST, Dispatches, EntryFlag};
use super::hit::{Hit, SpanStart};
use super::locks::{Lock, Locks, Release};
use super::open::{Call, OpenCalls};
use super::slowest::Slowest;
use crate::guest::{Machine, Unwinder, WalkStart, evict_if_full};
use crate::probes::return_sites::{Sites, return_of};
use crate::sampling::Switch;

/// Where a call's end was seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// In the caller, after the call instruction.
    InCaller,
    /// At the function's own return instruction.
    Inside,
}

pub struct Tracker {
    arch: &'static Arch,
    open: OpenCalls,
    contexts: Contexts,
    dispatches: Dispatches,
    locks: Locks,
    slowest: Slowest,
    /// By return address, whether a call instruction precedes it.
    follows_call: HashMap<u64, bool>,
    /// Walks a few frames for `follows_call` and `dispatches`, whatever `--callchain` says.
    unwinder: Unwinder,
    has_all_stacks: bool,
    max_depth: usize,
    /// The spans that are still to be written.
    pub out: Vec<Span>,
}

impl Tracker {
    pub fn new(
        plan @ Plan { settings, .. }: &Plan,
        sites: &'static Sites,
        entries: &'static EntryFlag,
    ) -> Self {
        Self {
            arch: settings.arch,
            open: OpenCalls::new(sites),
            contexts: Contexts::new(plan),
            dispatches: Dispatches::new(entries),
            locks: Locks::default(),
            slowest: Slowest::default(),
            follows_call: HashMap::new(),
            unwinder: Unwinder::new(settings.arch, Callchain::Auto, DEEPEST + 1),
            has_all_stacks: settings.timing.as_ref().is_some_and(|it| it.has_all_stacks),
            max_depth: settings.max_depth as usize,
            out: Vec::new(),
        }
    }

    /// Called at a function's first instruction, which runs in this mode.
    pub fn enter(&mut self, hit: &mut Hit, function: &'static WatchedFunction, mode: Mode) {
        let argument = function.argument.and_then(|it| hit.machine().argument_at(self.arch, it));
        match function.purpose {
            Purpose::TaskExit => self.contexts.expect_task_exit(hit),
            Purpose::Switch if self.contexts.follows_hook() => {}
            // A lock is released on entry to the release function. The call is tracked only if that
            // function can loop to its first instruction, which would look like a second release.
            Purpose::Release(pair) if function.reentry != Reentry::Loop => {
                self.release(hit, Lock { pair, address: argument });
            }
            _ => drop(self.open(hit, function, mode, argument)),
        }
    }

    /// Called at the entry of any function, while the callees of a traced call are wanted.
    pub fn enter_callee(&mut self, start: &WalkStart<impl Machine>) {
        let (callers, _) = self.unwinder.callers(start, None);
        self.dispatches.enter(start.location, &callers, &mut self.out);
    }

    /// Called when the guest reports a switch of tasks through its `task_switch` hook.
    pub fn follow_hook(&mut self, hit: &mut Hit) {
        self.contexts.follow_hook(hit, &mut self.out);
    }

    pub fn follow_stacks(&mut self, hit: &mut Hit, switch: Switch) {
        self.contexts.follow_stacks(hit, switch, &mut self.out);
    }

    /// Removes and returns the open calls that pass `is_wanted`, and that return with the stack pointer
    /// `pops` bytes above its present value. Calls in other address spaces may have the same stack
    /// pointer, and are left alone.
    pub fn take(
        &mut self,
        machine: &impl Machine,
        pops: u32,
        is_wanted: impl Fn(&Call) -> bool,
    ) -> Vec<Call> {
        let arch = self.arch;
        let sp = machine.general(arch, arch.sp).unwrap_or(0).wrapping_add(pops.into());
        let is_running = |space| Some(space) == machine.address_space(arch);
        self.open.take(sp, |call| is_wanted(call) && call.address_space.is_none_or(is_running))
    }

    /// Ends calls that have returned together. Each call after the first was a tail call.
    pub fn close(&mut self, hit: &mut Hit, calls: Vec<Call>, end: End) {
        for mut call in calls.into_iter().rev() {
            match (call.function.purpose, call.switched_out.take()) {
                (_, Some(task)) => self.contexts.come_back(hit, *task, &mut self.out),
                (Purpose::Trace(_) | Purpose::Acquire(_), _) => self.measure(hit, &call, end),
                (Purpose::Rename, _) => self.contexts.update_task(hit),
                _ => {}
            }
        }
    }

    /// Ends calls that will never return. If one was a context switch, its task is forgotten.
    pub fn abandon(&mut self, calls: Vec<Call>) {
        self.out.extend(calls.iter().filter_map(unfinished));
    }

    /// Called when sampling pauses. Ends all time slices and sleeps.
    pub fn pause(&mut self, nanos: u64) {
        self.contexts.unfinished(self.open.switched_out().map(|it| &*it), nanos, &mut self.out);
    }

    /// Called when sampling resumes. Starts the time slices and sleeps again from `now`.
    pub fn restart(&mut self, now: (u64, Moment)) {
        self.contexts.restart(self.open.switched_out(), now);
    }

    /// Returns an unfinished span for each time slice, sleep, call and lock that is open at `nanos`.
    pub fn unfinished(&mut self, nanos: u64) -> Vec<Span> {
        let mut spans = Vec::new();
        self.contexts.unfinished(self.open.switched_out().map(|it| &*it), nanos, &mut spans);
        spans.extend(self.open.all().filter_map(unfinished));
        spans.extend(self.locks.unfinished());
        spans
    }

    /// Opens a call, keyed by the stack pointer and the address that it will return with.
    fn open(
        &mut self,
        hit: &mut Hit,
        function: &'static WatchedFunction,
        mode: Mode,
        argument: Option<u64>,
    ) -> Option<()> {
        let (arch, machine) = (hit.guest.arch, &hit.machine());
        let (sp, link) = return_of(arch, machine, function.returns.first().map(|it| it.pops))?;
        let returns_to = link & !arch.instruction_set_bits;
        let address_space = (mode == Mode::User).then(|| machine.address_space(arch)).flatten();
        let is_uncalled = !self.is_called(hit, link);
        let reading = self.contexts.reading(hit, &mut self.out);

        let is_alike = |it: &Call| (it.returns_to, it.address_space) == (returns_to, address_space);
        let earlier =
            self.open.at(sp).iter().rfind(|it| is_alike(it) && std::ptr::eq(it.function, function));
        // An open call with the same stack pointer and return address is this call itself, a call that
        // has tail-called this one, or a stale call of a task that has exited.
        match (earlier.map(|it| it.start.reading.context == reading.context), function.reentry) {
            // This is a loop's next iteration, or the first instruction has faulted and runs again.
            (Some(true), Reentry::Loop) => return None,
            (Some(true), Reentry::Never) if !is_uncalled => return None,
            (Some(true), Reentry::TailCall) if !is_uncalled => {}
            (Some(_), _) => {
                let stale = self.open.take(sp, is_alike);
                self.abandon(stale);
            }
            (None, _) => {}
        }
        let mut start = SpanStart { reading, moment: Moment::default() };
        let mut switched_out = None;
        match function.purpose {
            Purpose::Switch => switched_out = Some(self.contexts.leave(hit, &mut self.out).into()),
            Purpose::Release(pair) => self.release(hit, Lock { pair, address: argument }),
            Purpose::Trace(_) | Purpose::Acquire(_) => start.moment = hit.moment(),
            // These calls make no span, so they skip the system call that `hit.moment()` makes.
            Purpose::TaskExit | Purpose::Rename => {}
        }
        if let (Purpose::Trace(subject), Some(key)) = (function.purpose, argument) {
            self.dispatches.begin(subject, key, sp);
        }
        let call = Call {
            function,
            returns_to,
            is_uncalled,
            address_space,
            argument,
            start,
            switched_out,
        };
        let dropped = self.open.add(sp, call);
        self.abandon(dropped);
        Some(())
    }

    /// Whether a call instruction in known code has just entered the function.
    fn is_called(&mut self, hit: &Hit, link: u64) -> bool {
        *evict_if_full(&mut self.follows_call).entry(link).or_insert_with(|| {
            let machine = &hit.machine();
            let (callers, _) = self.unwinder.callers(&hit.point.locate(hit.guest, machine), None);
            callers.first().is_some_and(|caller| caller.is_calling)
        })
    }

    /// Makes the span of a traced call, or of the wait for a lock, that has just returned.
    fn measure(&mut self, hit: &mut Hit, call: &Call, end: End) {
        if let (Purpose::Trace(subject), Some(key)) = (call.function.purpose, call.argument) {
            self.dispatches.end(subject, key);
        }
        let (reading, start) = (self.contexts.reading(hit, &mut self.out), &call.start);
        // A call ends in another task where the kernel changes its task without changing stacks.
        let by_task = match self.contexts.follows_stacks {
            true => self.contexts.own_instructions(start, &reading),
            false => start.task_instructions(&reading),
        };
        let counts = (start.reading.task_instructions, reading.task_instructions);
        // The instruction counts can reveal a context switch that the plugin missed.
        let is_switch_unseen = match by_task {
            _ if self.contexts.follows_stacks => self.contexts.has_lost_track(hit, start),
            Some(_) => self.contexts.ends_out_of_order(hit, counts),
            None => self.contexts.is_running(start.reading.context),
        };
        self.out.extend(is_switch_unseen.then(|| start.span(SpanKind::UnseenSwitch, 0)));
        let instructions = match call.function.purpose {
            Purpose::Acquire(pair) => {
                // The hold reuses the wait's `Moment`, since a new one costs a system call.
                let holder = SpanStart { reading: reading.clone(), moment: start.moment };
                self.locks.acquire(Lock { pair, address: call.argument }, holder, &mut self.out);
                start.vcpu_instructions(&reading)
            }
            _ => by_task,
        };
        let Some(mut span) = span_of(call, hit.stamp.nanos, instructions) else { return };
        span.own_instructions = if span.kind == SpanKind::Wait { by_task } else { None };
        if self.add_stack(hit, &mut span) {
            // The stack was walked at the return, and is rewritten as it was on entry. A return address
            // less one is inside the call instruction.
            let stack = &mut span.sample.stack;
            match end {
                End::InCaller => stack[0] = stack[0].plus(u64::MAX),
                End::Inside => drop(stack.remove(0)),
            }
            stack.insert(0, Location::Known(call.function.entry));
            stack.truncate(self.max_depth);
        }
        self.out.push(span);
    }

    fn release(&mut self, hit: &mut Hit, lock: Lock) {
        let reading = self.contexts.reading(hit, &mut self.out);
        let span = match self.locks.release(lock, &reading) {
            Release::Inner => return,
            Release::Stray => {
                SpanStart { reading, moment: hit.moment() }.span(SpanKind::StrayRelease, 0)
            }
            Release::Of(holder) => {
                let own_instructions = self.contexts.own_instructions(&holder, &reading);
                let instructions = holder.vcpu_instructions(&reading);
                Span {
                    own_instructions,
                    ..holder.measured(SpanKind::Hold, hit.stamp.nanos, instructions)
                }
            }
        };
        let mut span = lock.tag(span);
        if span.kind == SpanKind::Hold {
            self.add_stack(hit, &mut span);
        }
        self.out.push(span);
    }

    /// Walks the stack for a span that is to store one, and says whether it did.
    fn add_stack(&mut self, hit: &mut Hit, span: &mut Span) -> bool {
        let is_wanted = !span.is_unfinished && (self.has_all_stacks || self.slowest.admits(span));
        if is_wanted {
            span.host_micros = hit.moment().micros.saturating_sub(span.sample.moment.micros);
            hit.walk(&mut span.sample);
        }
        is_wanted
    }
}

fn unfinished(call: &Call) -> Option<Span> {
    span_of(call, 0, None)
}

/// The span of a traced call or of the wait for a lock. Other calls make no span.
fn span_of(call: &Call, end_nanos: u64, instructions: Option<u64>) -> Option<Span> {
    let (kind, subject) = match call.function.purpose {
        Purpose::Trace(index) => (SpanKind::Call, index),
        Purpose::Acquire(pair) => (SpanKind::Wait, pair),
        _ => return None,
    };
    let span = call.start.measured(kind, end_nanos, instructions);
    Some(Span { subject, key: call.argument.unwrap_or(0), ..span })
}
