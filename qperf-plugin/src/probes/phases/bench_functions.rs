//! Records a mark at each call of a `--bench` function, and another where that call returns.

use std::sync::Mutex;

use qperf_format::arch::Mode;
use qperf_format::plan::BenchFunction;
use qperf_format::recording::MarkKind;

use super::tracker::{LastAction, PhaseTracker};
use crate::guest::{LiveMachine, Machine, Point};
use crate::probes::probe::{Probe, Translation};
use crate::probes::return_sites::{Site, Sites, return_of};
use crate::qemu::{Scoreboard, Vcpu};
use crate::sampling::{Marks, Samplers};
use crate::sync::lock;

/// Calls that never return pile up. The run has failed long before there are this many.
const MOST_OPEN: usize = 4096;

pub struct BenchFunctions {
    functions: &'static [BenchFunction],
    samplers: &'static Samplers,
    marks: &'static Marks,
    tracker: &'static PhaseTracker,
    sites: Sites,
    /// The number of the function that each vCPU has entered since its last call instruction, or zero. It
    /// spares a callback for each round of a loop that begins at the function's first instruction.
    entered: Option<Scoreboard>,
    /// The benchmark's call, and then those of the same function that were made while it ran.
    open: Mutex<Vec<Call>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Call {
    name: &'static str,
    returns_to: u64,
    sp: u64,
    /// Set for a call in user mode, since other processes use the same addresses.
    address_space: Option<u64>,
}

impl Probe for BenchFunctions {
    fn attach(&'static self, translation @ Translation { arch, block, origin, .. }: &Translation) {
        let (first, last) = (block.instruction(0), block.last());
        if self.sites.may_follow_call(translation) {
            let (site, point) = (Site::at(first.address()), Point::new(block, 0));
            self.sites.attach(&first, site, move |vcpu: &Vcpu| {
                if self.sites.is_awaited(site) {
                    self.on_return(vcpu, &point);
                }
            });
        }
        // A call always leads to the start of a block.
        let (location, locator) = (origin.location(0), &self.samplers.guest.locator);
        if let Some(index) = self.functions.iter().position(|it| locator.is(location, it.entry)) {
            let mode = origin.mode();
            let on_entry = move |vcpu: &Vcpu| self.on_entry(vcpu, index, mode);
            match self.entered {
                Some(board) => first.call_unless(board.slot(0), index as u64 + 1, on_entry),
                None => first.call(on_entry),
            }
        }
        if last.with_bytes(|bytes| arch.is_call(bytes)) {
            self.entered.inspect(|board| last.store(board.slot(0), 0));
            let site = Site::at(last.address() + last.size() as u64);
            self.sites.attach(&last, site, move |vcpu: &Vcpu| {
                // The same call is made again, so the open one was left by a `longjmp` or the like.
                if self.sites.is_awaited(site) {
                    self.take(vcpu, &mut lock(&self.open), |it, _| Site::at(it.returns_to) == site);
                }
            });
        }
    }
}

impl BenchFunctions {
    pub fn new(
        functions: &'static [BenchFunction],
        samplers: &'static Samplers,
        marks: &'static Marks,
        tracker: &'static PhaseTracker,
    ) -> Self {
        let entered = samplers.clock.countdowns.are_inline().then(|| Scoreboard::new(1)).flatten();
        Self {
            entered,
            functions,
            samplers,
            marks,
            tracker,
            sites: Sites::new(samplers),
            open: Mutex::default(),
        }
    }

    fn on_entry(&self, vcpu: &Vcpu, index: usize, mode: Mode) {
        if self.tracker.awaits_start() {
            self.tracker.poll(LastAction::Unknown);
        }
        if !self.tracker.takes_benchmarks() {
            return;
        }
        self.set_entered(vcpu, index as u64 + 1);
        let (arch, function) = (self.samplers.guest.arch, &self.functions[index]);
        let call = self.samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let (sp, link) = return_of(arch, machine, function.pops)?;
            let address_space = (mode == Mode::User).then(|| machine.address_space(arch)).flatten();
            let returns_to = link & !arch.instruction_set_bits;
            Some(Call { name: &function.name, returns_to, sp, address_space })
        });
        let open = &mut *lock(&self.open);
        // An equal call is the same one, which has looped to its first instruction or faulted there.
        if call.is_some_and(|call| open.contains(&call)) || open.len() >= MOST_OPEN {
            return;
        }
        // A recursion is a part of the outer call. Any other start in between is marked, and refused later.
        if open.first().is_none_or(|outer| outer.name != function.name) {
            self.marks.record(vcpu, MarkKind::BenchStart, function.name.clone());
        }
        call.inspect(|call| self.sites.add_call(Site::at(call.returns_to), false));
        open.extend(call);
    }

    fn set_entered(&self, vcpu: &Vcpu, number: u64) {
        self.entered.inspect(|board| board.slot(0).set(vcpu.index(), number));
    }

    fn on_return(&self, vcpu: &Vcpu, point: &Point) {
        // The caller may enter the same function next by a tail call.
        self.set_entered(vcpu, 0);
        let (arch, open) = (self.samplers.guest.arch, &mut *lock(&self.open));
        let Some((0, call)) =
            self.take(vcpu, open, |it, machine| point.runs_at(it.returns_to, arch, machine))
        else {
            return;
        };
        // A call of the same function that outlasts this one was no recursion, but another task's.
        if open.first().is_some_and(|it| it.name == call.name) {
            self.marks.record(vcpu, MarkKind::BenchStart, call.name.into());
        }
        self.marks.record(vcpu, MarkKind::BenchStop, String::new());
    }

    /// Removes the latest wanted call that returns with the present stack pointer, and gives its index too.
    fn take(
        &self,
        vcpu: &Vcpu,
        open: &mut Vec<Call>,
        is_wanted: impl Fn(&Call, &LiveMachine) -> bool,
    ) -> Option<(usize, Call)> {
        let arch = self.samplers.guest.arch;
        let index = self.samplers.with(vcpu, |sampler| {
            let machine = &sampler.machine(vcpu);
            let sp = machine.general(arch, arch.sp)?;
            let is_running = |space| Some(space) == machine.address_space(arch);
            open.iter().rposition(|it| {
                it.sp == sp && is_wanted(it, machine) && it.address_space.is_none_or(is_running)
            })
        })?;
        self.sites.remove_call(Site::at(open[index].returns_to), false);
        Some((index, open.remove(index)))
    }
}
