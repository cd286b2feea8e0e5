//! Times calls from entry to return: those of traced functions, of locks, and of task switches.

mod contexts;
mod here;
mod hook;
mod ledger;
mod locks;
mod open;
mod sites;
mod slowest;

use std::sync::{Mutex, Once};

use qperf_format::arch::{Hook, Mode};
use qperf_format::plan::Plan;
use qperf_format::recording::{Span, SpanKind};
use qperf_format::timing::{Return, WatchedFunction};

use super::probe::{Probe, Translation};
use crate::guest::{ALIAS_ALIGNMENT, Machine, Point};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Sampler, Samplers, Timekeeper};
use crate::sync::{forever, lock};
use here::Here;
use ledger::{End, Ledger};
use open::Call;
use sites::{Site, Sites};

pub struct Timed {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    functions: &'static [WatchedFunction],
    returns: Vec<Return>,
    sites: &'static Sites,
    ledger: Mutex<Ledger>,
    unknown_vcpu: Once,
}

impl Probe for Timed {
    fn attach(&'static self, translation: &Translation) {
        let Translation { arch, block, origin, .. } = translation;
        let (first, last) = (block.instruction(0), block.instruction(block.len() - 1));
        let watch = |index, step| {
            let (point, ahead) = (Point::new(block, index), translation.counted_ahead(index));
            Watch { probe: self, point, ahead, step }
        };
        if translation.hook() == Some(Hook::TaskSwitch) {
            first.call(watch(0, Step::Hook));
        }
        if self.functions.is_empty() {
            return;
        }
        if self.may_follow_call(translation) {
            let site = Site::at(first.address());
            self.sites.attach(&first, site, watch(0, Step::Returned(site)));
        }
        for (index, function) in origin.find(self.functions.iter().map(|it| it.entry)) {
            let mode = self.samplers.guest.at_translation(block, |it| it.mode(arch));
            block
                .instruction(index)
                .call(watch(index, Step::Enters(&self.functions[function], mode)));
        }
        // Both a call and a return end their block.
        if last.with_bytes(|bytes| arch.is_call(bytes)) {
            let site = Site::at(last.address() + last.size() as u64);
            self.sites.attach(&last, site, CallsAgain { probe: self, site });
        }
        for (index, which) in origin.find(self.returns.iter().map(|it| it.code)) {
            let watch = watch(index, Step::Returns(&self.returns[which]));
            // The return itself is a part of the call.
            block.instruction(index).call(Watch { ahead: watch.ahead - 1, ..watch });
        }
    }

    fn set_paused(&self, is_paused: bool) {
        let (now, mut ledger) = (self.timekeeper.now(), lock(&self.ledger));
        match is_paused {
            true => ledger.pause(now.0),
            false => ledger.restart(now),
        }
        self.write(0, &mut ledger);
    }

    fn unfinished(&self) -> Vec<Span> {
        let (nanos, _) = self.timekeeper.now();
        if self.samplers.output.is_paused() {
            Vec::new()
        } else {
            lock(&self.ledger).unfinished(nanos)
        }
    }
}

impl Timed {
    pub fn new(
        plan: &'static Plan,
        samplers: &'static Samplers,
        timekeeper: &'static Timekeeper,
    ) -> Self {
        let (functions, sites) = (&plan.timing.functions, forever(Sites::new(samplers)));
        let mut returns = Vec::from_iter(functions.iter().flat_map(|it| &it.returns).copied());
        returns.sort_unstable_by_key(|it| it.code);
        returns.dedup();
        let ledger = Mutex::new(Ledger::new(plan, sites));
        Self { samplers, timekeeper, functions, returns, sites, ledger, unknown_vcpu: Once::new() }
    }

    fn may_follow_call(&self, &Translation { arch, block, .. }: &Translation) -> bool {
        let (address, mut before) = (block.instruction(0).address(), [0; 8]);
        // What precedes a page need not be code.
        address % arch.page_size.min(ALIAS_ALIGNMENT) < before.len() as u64
            || !self.samplers.guest.at_translation(block, |it| it.read(address - 8, &mut before))
            || arch.ends_in_call(&before)
    }

    /// Takes the calls that end with the running stack pointer, once `pops` bytes are off the stack.
    fn take(
        &self,
        ledger: &mut Ledger,
        machine: &impl Machine,
        pops: u32,
        is_wanted: impl Fn(&Call) -> bool,
    ) -> Vec<Call> {
        let arch = self.samplers.guest.arch;
        let sp = machine.general(arch, arch.sp).unwrap_or(0).wrapping_add(pops.into());
        ledger.take(sp, is_wanted, || machine.address_space(arch))
    }

    fn with_ledger(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Ledger, &mut Sampler)) {
        self.samplers.with(vcpu, |sampler| {
            let ledger = &mut lock(&self.ledger);
            action(ledger, sampler);
            if self.samplers.output.is_paused() {
                ledger.out.clear();
            }
            self.write(sampler.index, ledger);
        });
    }

    fn write(&self, sampler: usize, ledger: &mut Ledger) {
        ledger.out.drain(..).for_each(|span| self.timekeeper.write(sampler, &span));
    }
}

#[derive(Clone, Copy)]
enum Step {
    /// The function's first instruction, which runs in this mode.
    Enters(&'static WatchedFunction, Mode),
    /// The instruction after a call.
    Returned(Site),
    Returns(&'static Return),
    Hook,
}

struct Watch {
    probe: &'static Timed,
    point: Point,
    /// The instructions that are on the sampler's clock, and come after the step.
    ahead: i64,
    step: Step,
}

impl Callback for Watch {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let is_awaited = match self.step {
            Step::Returned(site) => self.probe.sites.is_awaited(site),
            Step::Returns(_) => self.probe.sites.is_any_planted(),
            Step::Enters(..) | Step::Hook => true,
        };
        if is_awaited {
            self.probe.with_ledger(vcpu, |ledger, sampler| self.follow(ledger, sampler, vcpu));
        }
    }
}

impl Watch {
    #[inline(never)]
    fn follow(&self, ledger: &mut Ledger, sampler: &mut Sampler, vcpu: &Vcpu) {
        let Timed { samplers, timekeeper, unknown_vcpu, .. } = self.probe;
        let machine = &sampler.machine(vcpu);
        let ended = match self.step {
            Step::Returned(_) => {
                let is_wanted =
                    |call: &Call| self.point.runs_at(call.returns_to, samplers.guest.arch, machine);
                Some((self.probe.take(ledger, machine, 0, is_wanted), End::InCaller))
            }
            Step::Returns(exit) if !is_taken(exit, machine) => return,
            Step::Returns(exit) => {
                Some((self.probe.take(ledger, machine, exit.pops, |it| it.is_planted), End::Inside))
            }
            Step::Enters(..) | Step::Hook => None,
        };
        if ended.as_ref().is_some_and(|(calls, _)| calls.is_empty()) {
            return;
        }
        let Some(stamp) = timekeeper.stamp(sampler, vcpu, self.ahead) else {
            // Such a span without a vCPU tells why there are no others.
            let span = Span { kind: SpanKind::UnseenSwitch, ..Span::default() };
            return unknown_vcpu.call_once(|| timekeeper.write(sampler.index, &span));
        };
        let here = &mut Here { guest: samplers.guest, sampler, vcpu, point: &self.point, stamp };
        match (self.step, ended) {
            (_, Some((calls, end))) => ledger.close(here, calls, end),
            (Step::Enters(function, mode), _) => drop(ledger.enter(here, function, mode)),
            _ => ledger.follow_hook(here),
        }
    }
}

fn is_taken(exit: &Return, machine: &impl Machine) -> bool {
    let status = || machine.register("cpsr").or_else(|| machine.register("xpsr"));
    exit.condition.is_none_or(|condition| status().is_some_and(|it| condition.holds(it)))
}

/// A call instruction. What it called before with the same stack pointer is over, as after a
/// `longjmp` or on the stack of a task that has ended.
struct CallsAgain {
    probe: &'static Timed,
    site: Site,
}

impl Callback for CallsAgain {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        if self.probe.sites.is_awaited(self.site) {
            self.probe.with_ledger(vcpu, |ledger, sampler| {
                let calls = self.probe.take(ledger, &sampler.machine(vcpu), 0, |it| {
                    Site::at(it.returns_to) == self.site
                });
                ledger.abandon(calls);
            });
        }
    }
}
