//! Saves trap frames for the unwinder, at the vectors from which the unwind rules find no way back
//! to the interrupted code. xv6 and rCore have such vectors, and Linux has none.
//!
//! A trap starts at a vector and runs *entry code*, which saves registers and then calls or jumps to a
//! *handler*. This probe watches the vector, that call or jump, and the trap's return. QEMU translates
//! a block just before it first runs, so any block that it translates after the vector and before the
//! handler is entry code.

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::{Code, LinkedAddress, Location};
use qperf_format::arch::Mode;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{Entry, Rule};

use super::probe::{Probe, Translation};
use crate::guest::{HandlerEntry, Machine, Origin, Point, Vector};
use crate::qemu::{Block, Callback, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

pub struct Traps {
    samplers: &'static Samplers,
    /// Each function that has been seen to be entry code: its run-time addresses, and its linked start.
    entry_code: Mutex<Vec<(Range<u64>, Code)>>,
}

/// What a watched instruction does.
enum Action {
    /// The instruction is a vector. `Code` is the start of its function.
    Enter(Vector, Code, Point),
    /// The instruction is a call in entry code. `Code` is the start of the calling function.
    Call(Code),
    /// Entry code has jumped to this instruction of an ordinary function.
    Jump { address: u64, code: Code, starts_function: bool },
    /// The instruction returns from a trap.
    Return(Point),
}

impl Probe for Traps {
    fn attach(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        let watch = |action| Watch { samplers: self.samplers, mode: origin.mode(), action };
        if let Some(action) = self.action_at_start(block, origin) {
            block.instruction(0).call(watch(action));
        }
        // Both a call and a return from a trap end their block.
        let last = block.last();
        last.with_bytes(|bytes| {
            if arch.is_call(bytes) {
                if let Some(function) = self.entry_function(last.address()) {
                    last.call(watch(Action::Call(function)));
                }
            } else if arch.is_trap_return(bytes) {
                last.call(watch(Action::Return(Point::new(block, block.len() - 1))));
            }
        });
    }

    fn on_enabled(&self) {
        self.samplers.guest.traps.forget();
    }
}

impl Traps {
    pub fn new(samplers: &'static Samplers) -> Self {
        Self { samplers, entry_code: Mutex::default() }
    }

    /// Decides what to watch at the start of a block in a trap's entry. If the block is entry code,
    /// its function is remembered, so that the function's calls are watched too.
    fn action_at_start(&self, block: &Block, origin: &Origin) -> Option<Action> {
        let (guest, vector, mode) = (self.samplers.guest, origin.vector(), origin.mode());
        let entering = guest.at_translation(block, |machine| guest.traps.entering(mode, machine));
        if vector.is_none() && entering.is_none() {
            return None;
        }
        let Location::Known(code) = origin.start() else { return None };
        let (address, linked) = (block.address(), code.address.0);
        let map = guest.locator.map(code.module);
        let start = Code { address: LinkedAddress(map.function_start(linked)?), ..code };
        let rule = map.rule_at(linked);
        let is_function = rule.is_some_and(Rule::is_of_function);
        let action = match vector {
            Some(vector) => {
                let rule_unwinds_trap =
                    rule.is_some_and(|it| it.entry == Entry::Trap && it.sp.and(it.pc).is_some());
                let is_mid_function = is_function && code != start;
                if !map.may_hide_traps || rule_unwinds_trap || is_mid_function {
                    return None;
                }
                guest.traps.begin(guest.vcpus.share_a_thread());
                Some(Action::Enter(vector, start, Point::new(block, 0)))
            }
            None if entering?.vector != start && is_function => {
                return Some(Action::Jump { address, code, starts_function: start == code });
            }
            None => None,
        };
        let (function, offset) = (map.function_at(linked), address.wrapping_sub(linked));
        let end = function.end.min(map.section_at(linked)?.end());
        let found = (function.start.wrapping_add(offset)..end.wrapping_add(offset), start);
        let mut entry_code = lock(&self.entry_code);
        if !entry_code.contains(&found) {
            entry_code.push(found);
        }
        action
    }

    fn entry_function(&self, address: u64) -> Option<Code> {
        let entry_code = lock(&self.entry_code);
        entry_code.iter().rfind(|(range, _)| range.contains(&address)).map(|&(_, start)| start)
    }
}

struct Watch {
    samplers: &'static Samplers,
    mode: Mode,
    action: Action,
}

impl Callback for Watch {
    fn run(&self, vcpu: &Vcpu) {
        let (guest, traps) = (self.samplers.guest, &self.samplers.guest.traps);
        if !traps.is_in_use() {
            return;
        }
        self.samplers.with(vcpu, |sampler| match &self.action {
            Action::Enter(vector, function, point) => {
                let machine = &sampler.machine(vcpu);
                let frame = guest.vectors.interrupted(*vector, machine);
                traps.enter(*function, self.mode, frame, machine);
                if let Some(frame) = frame.filter(|it| traps.wants_user_stack(it)) {
                    let (stack, end) = sampler.walk(point, vcpu);
                    traps.store_user_stack(frame, (end == WalkEnd::Root).then(|| &stack[1..]));
                }
            }
            Action::Return(point) => {
                traps.leave(self.mode, &sampler.machine(vcpu));
                sampler.return_from_trap(point, vcpu);
            }
            Action::Call(_) | Action::Jump { .. } => _ = self.start_handler(&sampler.machine(vcpu)),
        });
    }
}

impl Watch {
    /// Ends the entry code, and stores the trap frame, keyed by the handler's stack pointer.
    fn start_handler(&self, machine: &impl Machine) -> Option<()> {
        let (guest, arch) = (self.samplers.guest, self.samplers.guest.arch);
        let frame = guest.traps.leave(self.mode, machine)?.frame;
        let sp = machine.general(arch, arch.sp)?;
        let (sp, entry, frame) = match self.action {
            Action::Call(function) => (sp, HandlerEntry::CallFrom(function), frame),
            Action::Jump { address, code, starts_function } => {
                // On x86 the return address is on the stack, and the caller's frame is above it.
                let (link, pushed_bytes) = match arch.link {
                    Some(link) => (machine.general(arch, link)?, 0),
                    None => (machine.word(arch, sp).unwrap_or(0), arch.word),
                };
                let map = guest.locator.map(code.module);
                let linked = code.address.0.wrapping_add(link.wrapping_sub(address));
                // If an ordinary function has called this one, the handler started earlier, in a
                // block that is not watched.
                let was_called = frame.is_none_or(|it| it.link != Some(link))
                    && arch.ends_in_call(map.code_before(linked))
                    && map.rule_at(linked).is_some_and(Rule::is_of_function);
                let frame = if starts_function && !was_called { frame } else { None };
                (sp.wrapping_add(pushed_bytes.into()), HandlerEntry::JumpTo(code, link), frame)
            }
            Action::Enter(..) | Action::Return(_) => return None,
        };
        guest.traps.start_handler(sp, entry, frame);
        Some(())
    }
}
