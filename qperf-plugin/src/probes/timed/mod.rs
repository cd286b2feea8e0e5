//! Times calls from entry to return: those of the functions that `--trace` and `--lock` name, and
//! of those that switch tasks. This file attaches the callbacks, and [`Tracker`] records the times.

mod contexts;
mod dispatch;
mod hit;
mod hook;
mod locks;
mod open;
mod slowest;
mod time_slice;
mod tracker;

use std::sync::{Mutex, Once};

use qperf_format::address::Location;
use qperf_format::arch::{Hook, Mode};
use qperf_format::plan::Plan;
use qperf_format::recording::{Sample, Span, SpanKind};
use qperf_format::timing::{Return, WatchedFunction};

use super::probe::{Probe, Translation};
use super::return_sites::{Site, Sites};
use crate::guest::{Machine, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Samplers, Switch, Timekeeper};
use crate::sync::{forever, lock};
use dispatch::EntryFlag;
use hit::Hit;
use open::Call;
use tracker::{End, Tracker};

pub struct Timed {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    functions: &'static [WatchedFunction],
    returns: Vec<Return>,
    sites: &'static Sites,
    /// Set if a traced function has a key.
    entries: Option<&'static EntryFlag>,
    tracker: Mutex<Tracker>,
    /// Whether the counted stacks show the switches, as no function that switches is known. This
    /// probe must then be attached after the one that counts stacks.
    pub follows_stacks: bool,
    /// Reports, once, that the vCPUs of a shared thread cannot be told apart.
    unknown_vcpu: Once,
}

impl Probe for Timed {
    fn attach(&'static self, translation: &Translation) {
        let Translation { arch, block, origin, .. } = translation;
        let (first, last) = (block.instruction(0), block.last());
        let watch = |index, trigger| {
            let (point, ahead) =
                (Point::new(block, index), translation.counted_ahead(index, self.follows_stacks));
            Watch { probe: self, point, ahead, trigger }
        };
        if translation.hook() == Some(Hook::TaskSwitch) {
            first.call(watch(0, Trigger::Hook));
        }
        if self.functions.is_empty() {
            return;
        }
        if self.sites.may_follow_call(translation) {
            let site = Site::at(first.address());
            self.sites.attach(&first, site, watch(0, Trigger::Returned(site)));
        }
        self.entries.inspect(|flag| self.watch_entry(translation, flag));
        for (index, function) in origin.find(self.functions.iter().map(|it| it.entry)) {
            let trigger = Trigger::Enters(&self.functions[function], origin.mode());
            block.instruction(index).call(watch(index, trigger));
        }
        // Both a call and a return end their block.
        if last.with_bytes(|bytes| arch.is_call(bytes)) {
            let site = Site::at(last.address() + last.size() as u64);
            self.sites.attach(&last, site, move |vcpu: &Vcpu| {
                if self.sites.is_awaited(site) {
                    self.call_again(site, vcpu);
                }
            });
        }
        for (index, which) in origin.find(self.returns.iter().map(|it| it.code)) {
            let watch = watch(index, Trigger::Returns(&self.returns[which]));
            // The return itself is a part of the call.
            block.instruction(index).call(Watch { ahead: watch.ahead - 1, ..watch });
        }
    }

    fn set_paused(&self, is_paused: bool) {
        let (now, mut tracker) = (self.timekeeper.now(), lock(&self.tracker));
        match is_paused {
            true => tracker.pause(now.0),
            false => tracker.restart(now),
        }
        self.write(0, &mut tracker);
    }

    fn unfinished(&self) -> Vec<Span> {
        let (nanos, _) = self.timekeeper.now();
        if self.samplers.output.is_paused() {
            return Vec::new();
        }
        lock(&self.tracker).unfinished(nanos)
    }
}

impl Timed {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        timekeeper: &'static Timekeeper,
        has_counted_stacks: bool,
    ) -> Self {
        let (functions, sites) = (&plan.timing.functions, forever(Sites::new(samplers)));
        let mut returns = Vec::from_iter(functions.iter().flat_map(|it| &it.returns).copied());
        returns.sort_unstable_by_key(|it| it.code);
        returns.dedup();
        let follows_stacks = has_counted_stacks && plan.needs_stacks_for_switches();
        if !has_counted_stacks && plan.needs_stacks_for_switches() {
            let sample = Sample { cpu: Some(0), ..Sample::default() };
            timekeeper.write(0, &Span { kind: SpanKind::UnseenSwitch, sample, ..Span::default() });
        }
        let entries = forever(EntryFlag::new(samplers));
        let has_keys =
            plan.settings.timing.iter().flat_map(|it| &it.traced).any(|it| it.argument.is_some());
        let tracker = Mutex::new(Tracker::new(plan, sites, entries));
        Self {
            samplers,
            timekeeper,
            functions,
            returns,
            sites,
            entries: has_keys.then_some(entries),
            tracker,
            follows_stacks,
            unknown_vcpu: Once::new(),
        }
    }

    /// Called where the counted stacks show a switch of tasks.
    pub fn follow_stacks(&self, vcpu: &Vcpu, point: &Point, ahead: i64, switch: Switch) {
        self.with_tracker(vcpu, |tracker, sampler| {
            if let Some(stamp) = self.timekeeper.stamp(sampler, vcpu, ahead) {
                tracker.follow_stacks(
                    &mut Hit { guest: self.samplers.guest, sampler, vcpu, point, stamp },
                    switch,
                );
            }
        });
    }

    /// If the block starts a function, reports its entries while `flag` is raised.
    fn watch_entry(
        &'static self,
        Translation { block, origin, .. }: &Translation,
        flag: &'static EntryFlag,
    ) {
        let guest = self.samplers.guest;
        let Location::Known(code) = origin.likely_start() else { return };
        if guest.locator.map(code.module).function_start(code.address.0) == Some(code.address.0) {
            let point = Point::new(block, 0);
            flag.attach(&block.instruction(0), move |vcpu: &Vcpu| {
                if flag.is_raised() {
                    self.with_tracker(vcpu, |tracker, sampler| {
                        tracker.enter_callee(&point.locate(guest, &sampler.machine(vcpu)));
                    });
                }
            });
        }
    }

    /// Called at a call instruction. An open call that it made earlier with the same stack pointer
    /// will never return, as after a `longjmp` or on the stack of a task that has ended.
    #[inline(never)]
    fn call_again(&self, site: Site, vcpu: &Vcpu) {
        self.with_tracker(vcpu, |tracker, sampler| {
            let calls =
                tracker.take(&sampler.machine(vcpu), 0, |it| Site::at(it.returns_to) == site);
            tracker.abandon(calls);
        });
    }

    fn with_tracker(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Tracker, &mut Sampler)) {
        self.samplers.with(vcpu, |sampler| {
            let tracker = &mut lock(&self.tracker);
            action(tracker, sampler);
            if self.samplers.output.is_paused() {
                tracker.out.clear();
            }
            self.write(sampler.index, tracker);
        });
    }

    fn write(&self, sampler: usize, tracker: &mut Tracker) {
        tracker.out.drain(..).for_each(|span| self.timekeeper.write(sampler, &span));
    }
}

/// The role of a watched instruction.
#[derive(Clone, Copy)]
enum Trigger {
    /// A watched function's first instruction, which runs in this mode.
    Enters(&'static WatchedFunction, Mode),
    /// The instruction after a call.
    Returned(Site),
    /// A return instruction of a watched function.
    Returns(&'static Return),
    /// The guest's `task_switch` hook.
    Hook,
}

struct Watch {
    probe: &'static Timed,
    point: Point,
    /// How many instructions are already counted but come after the trigger.
    ahead: i64,
    trigger: Trigger,
}

impl Callback for Watch {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let is_awaited = match self.trigger {
            Trigger::Returned(site) => self.probe.sites.is_awaited(site),
            Trigger::Returns(_) => self.probe.sites.has_uncalled(),
            Trigger::Enters(..) | Trigger::Hook => true,
        };
        if is_awaited {
            self.probe.with_tracker(vcpu, |tracker, sampler| self.follow(tracker, sampler, vcpu));
        }
    }
}

impl Watch {
    #[inline(never)]
    fn follow(&self, tracker: &mut Tracker, sampler: &mut Sampler, vcpu: &Vcpu) {
        let Timed { samplers, timekeeper, unknown_vcpu, .. } = self.probe;
        let machine = &sampler.machine(vcpu);
        let ended = match self.trigger {
            Trigger::Returned(_) => {
                let is_wanted =
                    |call: &Call| self.point.runs_at(call.returns_to, samplers.guest.arch, machine);
                Some((tracker.take(machine, 0, is_wanted), End::InCaller))
            }
            Trigger::Returns(exit) if !is_taken(exit, machine) => return,
            Trigger::Returns(exit) => {
                Some((tracker.take(machine, exit.pops, |it| it.is_uncalled), End::Inside))
            }
            Trigger::Enters(..) | Trigger::Hook => None,
        };
        if ended.as_ref().is_some_and(|(calls, _)| calls.is_empty()) {
            return;
        }
        let Some(stamp) = timekeeper.stamp(sampler, vcpu, self.ahead) else {
            // A span of this kind without a vCPU tells the analyzer why there are no other spans.
            let span = Span { kind: SpanKind::UnseenSwitch, ..Span::default() };
            return unknown_vcpu.call_once(|| timekeeper.write(sampler.index, &span));
        };
        let hit = &mut Hit { guest: samplers.guest, sampler, vcpu, point: &self.point, stamp };
        match (self.trigger, ended) {
            (_, Some((calls, end))) => tracker.close(hit, calls, end),
            (Trigger::Enters(function, mode), _) => tracker.enter(hit, function, mode),
            _ => tracker.follow_hook(hit),
        }
    }
}

/// Whether a return instruction returns. On 32-bit Arm it may be conditional.
fn is_taken(exit: &Return, machine: &impl Machine) -> bool {
    let status = || machine.register("cpsr").or_else(|| machine.register("xpsr"));
    exit.condition.is_none_or(|condition| status().is_some_and(|it| condition.holds(it)))
}
