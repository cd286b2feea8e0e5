//! Turns the entries and returns of watched functions into spans.

use std::collections::HashMap;

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::plan::Plan;
use qperf_format::recording::{Moment, Span, SpanKind};
use qperf_format::settings::Callchain;
use qperf_format::timing::{Purpose, Reentry, WatchedFunction};

use super::contexts::Contexts;
use super::here::{Here, Start};
use super::locks::{Lock, Locks, Release};
use super::open::{Call, OpenCalls};
use super::sites::Sites;
use super::slowest::Slowest;
use crate::guest::{Machine, Unwinder, with_room};

/// Where a call's end is seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// In its caller, after the call instruction.
    InCaller,
    /// At its own return instruction.
    Inside,
}

pub struct Ledger {
    open: OpenCalls,
    contexts: Contexts,
    locks: Locks,
    slowest: Slowest,
    /// By return address, whether a call instruction precedes it.
    follows_call: HashMap<u64, bool>,
    /// It finds that out, whatever the run's samples do.
    unwinder: Unwinder,
    has_all_stacks: bool,
    max_depth: usize,
    /// The spans that are still to be written.
    pub out: Vec<Span>,
}

impl Ledger {
    pub fn new(plan @ Plan { settings, .. }: &Plan, sites: &'static Sites) -> Self {
        Self {
            open: OpenCalls::new(sites),
            contexts: Contexts::new(plan),
            locks: Locks::default(),
            slowest: Slowest::default(),
            follows_call: HashMap::new(),
            unwinder: Unwinder::new(settings.arch, Callchain::Auto, 1),
            has_all_stacks: settings.timing.as_ref().is_some_and(|it| it.has_all_stacks),
            max_depth: settings.max_depth as usize,
            out: Vec::new(),
        }
    }

    /// Called at a function's first instruction, which runs in this mode.
    pub fn enter(
        &mut self,
        here: &mut Here,
        function: &'static WatchedFunction,
        mode: Mode,
    ) -> Option<()> {
        let arch = here.guest.arch;
        let argument = function.argument.and_then(|it| here.machine().argument_at(arch, it));
        match function.purpose {
            Purpose::End => self.contexts.expect_end(here),
            Purpose::Switch if !self.contexts.follows_functions() => {}
            // Only a loop back to its start makes it matter when a release returns.
            Purpose::Release(pair) if function.reentry != Reentry::Loop => {
                self.release(here, Lock { pair, address: argument });
            }
            _ => self.open(here, function, mode, argument)?,
        }
        Some(())
    }

    pub fn follow_hook(&mut self, here: &mut Here) {
        self.contexts.follow_hook(here, &mut self.out);
    }

    /// Takes those of the running program's calls that end with this stack pointer, and are wanted.
    pub fn take(
        &mut self,
        sp: u64,
        is_wanted: impl Fn(&Call) -> bool,
        address_space: impl Fn() -> Option<u64>,
    ) -> Vec<Call> {
        self.open.take(sp, |call| {
            is_wanted(call) && call.address_space.is_none_or(|it| Some(it) == address_space())
        })
    }

    /// The calls have returned together, each but the first having been made by a tail call.
    pub fn close(&mut self, here: &mut Here, calls: Vec<Call>, end: End) {
        for mut call in calls.into_iter().rev() {
            match (call.function.purpose, call.parked.take()) {
                (_, Some(parked)) => self.contexts.come_back(here, *parked, &mut self.out),
                (Purpose::Trace(_) | Purpose::Acquire(_), _) => self.measure(here, &call, end),
                (Purpose::Rename, _) => self.contexts.name(here),
                _ => {}
            }
        }
    }

    /// The calls will not return. A task that one of them switched out is gone.
    pub fn abandon(&mut self, calls: Vec<Call>) {
        self.out.extend(calls.iter().filter_map(unfinished));
    }

    /// Ends the turns and the sleeps.
    pub fn pause(&mut self, nanos: u64) {
        self.contexts.end(self.open.parked().map(|it| &*it), nanos, &mut self.out);
    }

    pub fn restart(&mut self, now: (u64, Moment)) {
        self.contexts.restart(self.open.parked(), now);
    }

    /// The turns, sleeps, calls and holds that are under way.
    pub fn unfinished(&mut self, nanos: u64) -> Vec<Span> {
        let mut spans = Vec::new();
        self.contexts.end(self.open.parked().map(|it| &*it), nanos, &mut spans);
        spans.extend(self.open.all().filter_map(unfinished));
        spans.extend(self.locks.unfinished());
        spans
    }

    fn open(
        &mut self,
        here: &mut Here,
        function: &'static WatchedFunction,
        mode: Mode,
        argument: Option<u64>,
    ) -> Option<()> {
        let (arch, machine) = (here.guest.arch, &here.machine());
        let mut sp = machine.general(arch, arch.sp)?;
        let link =
            arch.link.map_or_else(|| machine.word(arch, sp), |it| machine.general(arch, it))?;
        if arch.link.is_none() {
            // On i386 a function may take its arguments off the stack too.
            sp += function.returns.first().map_or(arch.word.into(), |it| u64::from(it.pops));
        }
        let returns_to = link & !arch.instruction_set_bits;
        let address_space = (mode == Mode::User).then(|| machine.address_space(arch)).flatten();
        let is_planted = !self.is_called(here, link, mode);
        let reading = self.contexts.reading(here);

        let is_alike = |it: &Call| (it.returns_to, it.address_space) == (returns_to, address_space);
        let earlier =
            self.open.at(sp).iter().rfind(|it| is_alike(it) && std::ptr::eq(it.function, function));
        match (earlier.map(|it| it.start.reading.context == reading.context), function.reentry) {
            // This is a loop's next round, or the first instruction has faulted and runs again.
            (Some(true), Reentry::Loop) => return None,
            (Some(true), Reentry::Never) if !is_planted => return None,
            (Some(true), Reentry::TailCall) if !is_planted => {}
            (Some(_), _) => {
                let stale = self.open.take(sp, is_alike);
                self.abandon(stale);
            }
            (None, _) => {}
        }
        let (mut start, mut parked) = (Start { reading, moment: Moment::default() }, None);
        match function.purpose {
            Purpose::Switch => parked = Some(self.contexts.leave(here, &mut self.out).into()),
            Purpose::Release(pair) => self.release(here, Lock { pair, address: argument }),
            _ => start.moment = here.moment(),
        }
        let call =
            Call { function, returns_to, is_planted, address_space, argument, start, parked };
        let dropped = self.open.add(sp, call);
        self.abandon(dropped);
        Some(())
    }

    /// Whether a call instruction in known code has just entered the function.
    fn is_called(&mut self, here: &Here, link: u64, mode: Mode) -> bool {
        *with_room(&mut self.follows_call).entry(link).or_insert_with(|| {
            let machine = &here.machine();
            let (pc, Location::Known(leaf)) = here.point.locate(here.guest, machine, mode) else {
                return false;
            };
            self.unwinder
                .outermost_call(here.guest.sources(), machine, mode, (pc, leaf), |_| true)
                .is_some()
        })
    }

    fn measure(&mut self, here: &mut Here, call: &Call, end: End) {
        let (reading, start) = (self.contexts.reading(here), &call.start);
        let own = start.of_task_until(&reading);
        let is_switch_unseen = match own {
            Some(_) => self.contexts.ends_out_of_order(
                here,
                (start.reading.task_instructions, reading.task_instructions),
            ),
            None => self.contexts.is_running(start.reading.context),
        };
        self.out.extend(is_switch_unseen.then(|| start.span(SpanKind::UnseenSwitch, 0)));
        let instructions = match call.function.purpose {
            Purpose::Acquire(pair) => {
                // A lock is held for too short a time to be worth a second look at the console.
                let holder = Start { reading: reading.clone(), moment: start.moment };
                self.locks.acquire(Lock { pair, address: call.argument }, holder, &mut self.out);
                start.of_vcpu_until(&reading)
            }
            _ => own,
        };
        let span = about(call, |kind| match instructions {
            Some(instructions) => Span { instructions, ..start.span(kind, here.stamp.nanos) },
            None => start.unfinished(kind),
        });
        let Some(mut span) = span else { return };
        if self.add_stack(here, &mut span) {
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

    fn release(&mut self, here: &mut Here, lock: Lock) {
        let reading = self.contexts.reading(here);
        let span = match self.locks.release(lock, &reading) {
            Release::Inner => return,
            Release::Stray => {
                Start { reading, moment: here.moment() }.span(SpanKind::StrayRelease, 0)
            }
            Release::Of(holder) => match holder.of_vcpu_until(&reading) {
                Some(instructions) => {
                    Span { instructions, ..holder.span(SpanKind::Hold, here.stamp.nanos) }
                }
                None => holder.unfinished(SpanKind::Hold),
            },
        };
        let mut span = lock.about(span);
        if span.kind == SpanKind::Hold {
            self.add_stack(here, &mut span);
        }
        self.out.push(span);
    }

    /// Says whether the span was worth a stack.
    fn add_stack(&mut self, here: &mut Here, span: &mut Span) -> bool {
        let is_wanted = !span.is_unfinished && (self.has_all_stacks || self.slowest.admits(span));
        if is_wanted {
            span.host_micros = here.moment().micros.saturating_sub(span.sample.moment.micros);
            here.walk(&mut span.sample);
        }
        is_wanted
    }
}

fn unfinished(call: &Call) -> Option<Span> {
    about(call, |kind| call.start.unfinished(kind))
}

/// The span that `make` gives for the call's kind, if such calls are measured.
fn about(call: &Call, make: impl FnOnce(SpanKind) -> Span) -> Option<Span> {
    let (kind, subject) = match call.function.purpose {
        Purpose::Trace(index) => (SpanKind::Call, index),
        Purpose::Acquire(pair) => (SpanKind::Wait, pair),
        _ => return None,
    };
    Some(Span { subject, key: call.argument.unwrap_or(0), ..make(kind) })
}
