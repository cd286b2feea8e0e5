//! Notes what a trap interrupts, at the vectors from which the rules find no way back.
//!
//! QEMU translates a block just before it first runs. So a block that is translated between a vector
//! and its hand-over to a handler is the trap's entry code, and nothing else needs watching.

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::{Code, LinkedAddress, Location};
use qperf_format::arch::{Mode, System};
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{Entry, Rule};

use super::probe::{Probe, Translation};
use crate::guest::{Entrance, HandOver, LiveMachine, Machine, Point};
use crate::qemu::{Block, Callback, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

pub struct Traps {
    samplers: &'static Samplers,
    system: &'static System,
    /// Each function that has been seen to be entry code: its running addresses, and its start.
    entry_code: Mutex<Vec<(Range<u64>, Code)>>,
}

impl Probe for Traps {
    fn attach(&'static self, translation: &Translation) {
        let (&Translation { arch, block, .. }, guest) = (translation, self.samplers.guest);
        let (address, index) = (block.instruction(0).address(), block.len() - 1);
        // QEMU translates the same code anew for each mode.
        let (mode, entrance, entering) = guest.at_translation(block, |machine| {
            let mode = machine.mode(arch);
            (mode, guest.entrances.at(address, mode, machine), guest.traps.entering(mode, machine))
        });
        let watch = |step| Watch { probe: self, mode, step };
        let arrival = entrance.map(Arrival::Trap).or(entering.map(|it| Arrival::After(it.vector)));
        if let Some(arrival) = arrival
            && let Location::Known(code) = translation.origin.start()
            && let Some(step) = self.study(block, code, arrival)
        {
            block.instruction(0).call(watch(step));
        }
        // Both a call and a return from a trap end their block.
        let last = block.instruction(index);
        let step = last.with_bytes(|bytes| match arch.is_call(bytes) {
            true => self.entry_function(last.address()).map(Step::Call),
            false => (self.system.trap_returns.iter().any(|it| it.matches(bytes)))
                .then(|| Step::Return(Point::new(block, index))),
        });
        step.into_iter().for_each(|step| last.call(watch(step)));
    }

    fn on_enabled(&self) {
        self.samplers.guest.traps.forget();
    }
}

impl Traps {
    pub fn new(samplers: &'static Samplers, system: &'static System) -> Self {
        Self { samplers, system, entry_code: Mutex::default() }
    }

    /// What must happen at the start of a block of entry code.
    fn study(&self, block: &Block, code: Code, arrival: Arrival) -> Option<Step> {
        let (guest, linked) = (self.samplers.guest, code.address.0);
        let (map, address) = (guest.locator.map(code.module), block.instruction(0).address());
        let start = Code { address: LinkedAddress(map.function_start(linked)?), ..code };
        let rule = map.rule_at(linked);
        let is_function = rule.is_some_and(Rule::is_of_function);
        let step = match arrival {
            Arrival::Trap(entrance) => {
                let leads_back =
                    rule.is_some_and(|it| it.entry == Entry::Trap && it.sp.and(it.pc).is_some());
                let is_mid_function = is_function && code != start;
                (map.may_hide_traps && !leads_back && !is_mid_function).then_some(())?;
                guest.traps.begin(guest.vcpus.share_a_thread());
                Some(Step::Vector(entrance, start, Point::new(block, 0)))
            }
            Arrival::After(vector) if vector != start && is_function => {
                return Some(Step::Jump { address, code, is_entry: start == code });
            }
            Arrival::After(_) => None,
        };
        let (function, offset) = (map.function_at(linked), address.wrapping_sub(linked));
        let end = function.end.min(map.section_at(linked)?.end());
        let found = (function.start.wrapping_add(offset)..end.wrapping_add(offset), start);
        let mut entry_code = lock(&self.entry_code);
        if !entry_code.contains(&found) {
            entry_code.push(found);
        }
        step
    }

    fn entry_function(&self, address: u64) -> Option<Code> {
        let entry_code = lock(&self.entry_code);
        entry_code.iter().rfind(|(range, _)| range.contains(&address)).map(|&(_, start)| start)
    }
}

/// Why a block is entry code.
enum Arrival {
    Trap(Entrance),
    /// It runs after the vector in the function that starts here.
    After(Code),
}

enum Step {
    /// A trap starts, in the function that starts here.
    Vector(Entrance, Code, Point),
    /// The entry code in the function that starts here makes a call.
    Call(Code),
    /// Entry code has jumped into an ordinary function.
    Jump {
        address: u64,
        code: Code,
        is_entry: bool,
    },
    Return(Point),
}

struct Watch {
    probe: &'static Traps,
    mode: Mode,
    step: Step,
}

impl Callback for Watch {
    fn run(&self, vcpu: &Vcpu) {
        let samplers = self.probe.samplers;
        let notes = &samplers.guest.traps;
        if !notes.has_any() {
            return;
        }
        samplers.with(vcpu, |sampler| match &self.step {
            Step::Vector(entrance, function, point) => {
                let machine = &sampler.machine(vcpu);
                let interrupted =
                    samplers.guest.entrances.interrupted(*entrance, self.mode, machine);
                notes.enter(*function, self.mode, interrupted, machine);
                if let Some(new) = interrupted.filter(|it| notes.wants_stack_of(it)) {
                    let (stack, end) = sampler.walk(point, vcpu);
                    notes.keep_stack(new, (end == WalkEnd::Root).then(|| &stack[1..]));
                }
            }
            Step::Return(point) => {
                notes.leave(self.mode, &sampler.machine(vcpu));
                sampler.return_from_trap(point, vcpu);
            }
            _ => _ = self.hand_over(&sampler.machine(vcpu)),
        });
    }
}

impl Watch {
    fn hand_over(&self, machine: &LiveMachine) -> Option<()> {
        let guest = self.probe.samplers.guest;
        let (arch, notes) = (guest.arch, &guest.traps);
        let interrupted = notes.leave(self.mode, machine)?.interrupted;
        let mut sp = machine.general(arch, arch.sp)?;
        let (how, is_sure) = match self.step {
            Step::Call(function) => (HandOver::CallFrom(function), true),
            Step::Jump { address, code, is_entry } => {
                let link = match arch.link {
                    Some(link) => machine.general(arch, link)?,
                    None => {
                        sp = sp.wrapping_add(arch.word.into());
                        machine.word(arch, sp.wrapping_sub(arch.word.into())).unwrap_or(0)
                    }
                };
                let map = guest.locator.map(code.module);
                let linked = code.address.0.wrapping_add(link.wrapping_sub(address));
                // A call shows that the hand-over was earlier, in a block that is not watched.
                let was_called = interrupted.is_none_or(|it| it.link != Some(link))
                    && arch.ends_in_call(map.code_before(linked))
                    && map.rule_at(linked).is_some_and(Rule::is_of_function);
                (HandOver::JumpTo(code, link), is_entry && !was_called)
            }
            Step::Vector(..) | Step::Return(_) => return None,
        };
        notes.hand_over(sp, how, interrupted.filter(|_| is_sure));
        Some(())
    }
}
