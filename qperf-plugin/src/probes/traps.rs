//! Saves trap frames for the unwinder, in a kernel whose unwind rules do not always lead back to the
//! interrupted code. xv6 and NuttX are such kernels, and Linux is not.
//!
//! A trap starts at a vector and runs *entry code*, which saves registers and then calls or jumps to a
//! *handler*. This probe watches the vector, each such call or jump, the call's return and the trap's
//! return. QEMU translates a block just before it first runs, so any block that it translates
//! between those points is entry code.

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::address::{Code, LinkedAddress, Location};
use qperf_format::arch::Mode;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::Rule;

use super::probe::{Probe, Translation};
use crate::guest::{HandlerEntry, Machine, Origin, Point, Vector, cortex_m};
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
    /// The instruction is a vector.
    Enter(Vector, Point),
    /// The instruction starts a Cortex-M's handler.
    EnterHandler(Code),
    /// The instruction is a call in entry code, or follows one.
    Call(HandlerEntry),
    AfterCall(HandlerEntry),
    /// The instruction leaves entry code by an ordinary return, as into a task that had made a call.
    Leave,
    /// Entry code has jumped to this instruction of an ordinary function.
    Jump {
        address: u64,
        code: Code,
        starts_function: bool,
    },
    /// The instruction returns from a trap.
    Return(Point),
}

impl Probe for Traps {
    fn attach(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        let watch = |action| Watch { samplers: self.samplers, mode: origin.mode(), action };
        if arch.stacks_exceptions {
            return self
                .handler_at(origin)
                .into_iter()
                .for_each(|it| block.instruction(0).call(watch(it)));
        }
        let action = self.action_at_start(block, origin).or_else(|| self.after_call(block, origin));
        action.into_iter().for_each(|action| block.instruction(0).call(watch(action)));
        // Both a call and a return end their block.
        let last = block.last();
        let entry_function = || self.entry_function(last.address());
        let action = last.with_bytes(|bytes| match bytes {
            _ if arch.is_trap_return(bytes) => {
                Some(Action::Return(Point::new(block, block.len() - 1)))
            }
            _ if arch.is_call(bytes) => {
                let returns_to = last.address() + bytes.len() as u64;
                Some(Action::Call(HandlerEntry::CallFrom(entry_function()?, returns_to)))
            }
            _ if arch.is_return(bytes) && !arch.control.may_be_jump(bytes) => {
                entry_function().map(|_| Action::Leave)
            }
            _ => None,
        });
        action.into_iter().for_each(|action| last.call(watch(action)));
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
        let is_function =
            rule.is_some_and(Rule::is_of_function) && !guest.traps.is_entry_code(start);
        // Entry code that has not moved the stack pointer has saved nothing, whatever it jumps to.
        let has_saved = || {
            let sp = guest.at_translation(block, |it| it.general(guest.arch, guest.arch.sp));
            entering.and_then(|it| it.frame).is_none_or(|frame| Some(frame.sp) != sp)
        };
        let action = match vector {
            Some(_) if !map.may_hide_traps || is_function && code != start => return None,
            Some(vector) => {
                guest.traps.begin(guest.vcpus.share_a_thread());
                Some(Action::Enter(vector, Point::new(block, 0)))
            }
            None if is_function && (code != start || has_saved()) => {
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
            guest.traps.add_entry_code(start);
        }
        action
    }

    /// Watches a block of entry code to which a call returns.
    fn after_call(&self, block: &Block, origin: &Origin) -> Option<Action> {
        let (guest, function) =
            (self.samplers.guest, self.entry_function(block.address().wrapping_sub(1))?);
        let before = guest.locator.map(function.module).code_before(origin.start().bits());
        let entry = HandlerEntry::CallFrom(function, block.address());
        guest.arch.ends_in_call(before).then_some(Action::AfterCall(entry))
    }

    /// Watches a Cortex-M's handler if it is in assembly, as one that switches tasks is.
    fn handler_at(&self, origin: &Origin) -> Option<Action> {
        let guest = self.samplers.guest;
        origin.trap_entry()?;
        let Location::Known(code) = origin.start() else { return None };
        let map = guest.locator.map(code.module);
        let is_compiled = map.rule_at(code.address.0).is_some_and(|rule| !rule.derived);
        (!is_compiled && map.function_start(code.address.0) == Some(code.address.0)).then(|| {
            guest.traps.begin(guest.vcpus.share_a_thread());
            Action::EnterHandler(code)
        })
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
            Action::Enter(vector, point) => {
                let machine = &sampler.machine(vcpu);
                let frame = guest.vectors.interrupted(*vector, machine);
                traps.enter(self.mode, frame, machine);
                if let Some(frame) = frame.filter(|it| traps.wants_user_stack(it)) {
                    let (stack, end) = sampler.walk(point, vcpu);
                    traps.store_user_stack(frame, (end == WalkEnd::Root).then(|| &stack[1..]));
                }
            }
            Action::EnterHandler(handler) => {
                let stacked = cortex_m::interrupted(guest.arch, &sampler.machine(vcpu));
                traps.enter_handler(*handler, stacked.map(|(frame, _)| frame));
            }
            Action::AfterCall(entry) => {
                _ = traps.return_to_entry_code(*entry, self.mode, &sampler.machine(vcpu))
            }
            Action::Leave => _ = traps.leave(self.mode, &sampler.machine(vcpu)),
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
            Action::Call(entry) => (sp, entry, frame),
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
            _ => return None,
        };
        guest.traps.start_handler(sp, entry, frame);
        Some(())
    }
}
