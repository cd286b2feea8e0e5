//! The step from one frame to its caller.

use qperf_format::address::{Placement, ReturnAddress, RunningAddress};
use qperf_format::arch::{Arch, Mode, UserStack};
use qperf_format::code_map::CodeMap;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{CALLER_SP, Entry, Rule, TRAP_PC, USER_SP, Value};
use qperf_format::settings::Callchain;

use super::cortex_m::{EXCEPTION_RETURNS, stacked_by_processor};
use super::frame::{Frame, Resumption};
use super::rules::RecentRules;
use super::stack::{Reach, StackReader};
use crate::guest::entrances::Interrupted;
use crate::guest::locate::{Arrival, Locator};
use crate::guest::machine::Machine;
use crate::guest::spaces::InSpace;
use crate::guest::traps::TrapFrames;

pub struct Walk<'a, M> {
    pub arch: &'static Arch,
    pub callchain: Callchain,
    pub stack: &'a mut StackReader,
    pub rules: &'a mut RecentRules,
    pub locator: &'a Locator,
    pub traps: &'a TrapFrames,
    pub machine: &'a InSpace<'a, M>,
    /// The placement of the code of the frame that was reached last.
    pub placement: Placement,
    /// That frame's mode, while the mode's trap registers tell of the trap that it is in.
    pub handler: Option<Mode>,
    /// The program that the last step came to or tried to, if a note led there.
    pub program: Option<Interrupted>,
}

impl<'a, M: Machine> Walk<'a, M> {
    pub(super) fn map(&self) -> &'a CodeMap {
        self.locator.map(self.placement.module)
    }

    /// The address as the current frame's code map has it.
    pub(super) fn linked(&self, address: RunningAddress) -> u64 {
        self.placement.linked(address).0
    }

    pub fn caller(&mut self, frame: &Frame) -> Result<Frame, WalkEnd> {
        let (map, address) = (self.map(), self.linked(frame.at.instruction()));
        let module = self.placement.module;
        let rule = self.rules.at(map, module, address);
        let caller = match self.noted(frame, rule) {
            Some(note) => self.cross_as_noted(note?),
            None => self.as_described(frame, rule)?,
        };
        let arrived = self.arrive(frame, caller).inspect(|_| self.stack.confirm(caller.at.pc()));
        // Only a loader in another file calls an entry point that its own file does not.
        if let Some(entry) = map.entry_point.as_ref().filter(|it| it.function.contains(&address))
            && caller.is_calling()
            && (arrived.is_err() || !entry.is_called && self.placement.module == module)
        {
            return Err(WalkEnd::Root);
        }
        arrived.map_err(|end| match (end, map.entry_without_call(address)) {
            (WalkEnd::BadReturnAddress, Some(Entry::Root)) => WalkEnd::Root,
            (WalkEnd::BadReturnAddress, Some(Entry::Trap)) => WalkEnd::TrapStateLost,
            _ => end,
        })
    }

    fn as_described(&mut self, frame: &Frame, rule: Option<&Rule>) -> Result<Frame, WalkEnd> {
        let (callchain, is_call) = (self.callchain, frame.is_calling());
        // Where there are two frame pointers, only a rule tells which a function keeps.
        let keeps_record = is_call && !frame.calls_helper && self.arch.other_fp.is_none();
        match rule {
            Some(Rule { entry: Entry::Root, .. }) => Err(WalkEnd::Root),
            Some(rule) if callchain == Callchain::Cfi && rule.derived => Err(WalkEnd::NoRule),
            None if callchain == Callchain::Cfi => Err(WalkEnd::NoRule),
            Some(rule) if rule.entry == Entry::Trap => (self.can_apply(frame, rule))
                .then(|| self.by_rule(frame, rule).ok())
                .flatten()
                .ok_or(WalkEnd::TrapStateLost),
            // Frame pointers alone cannot tell whether a function has made its frame yet.
            Some(rule) if callchain == Callchain::FramePointer && keeps_record => {
                self.by_frame_pointer(frame, Some(rule))
            }
            Some(rule) if self.can_apply(frame, rule) => self.by_rule(frame, rule),
            None if !is_call => self.without_rule(frame),
            rule => self.by_frame_pointer(frame, rule),
        }
    }

    pub(super) fn can_apply(&self, frame: &Frame, rule: &Rule) -> bool {
        frame.sp_is_exact || rule.sp.is_none_or(|value| value.base != self.arch.sp)
    }

    fn by_rule(&mut self, frame: &Frame, rule: &Rule) -> Result<Frame, WalkEnd> {
        let reach = Reach::of(rule, frame);
        let sp = self.evaluate(rule.sp, frame, None, reach)?;
        let pc = self.evaluate(rule.pc, frame, Some(sp), reach)?;
        let [fp, link, spare, user_sp] = [rule.fp, rule.link, rule.spare, rule.user_sp]
            .map(|value| self.evaluate(value, frame, Some(sp), reach).ok());
        if rule.entry == Entry::Trap {
            self.cross(None, None);
            let is_program = self.arch.user_stack != UserStack::Shared
                && (self.place(frame, RunningAddress(pc), true))
                    .is_some_and(|found| found.module != self.placement.module);
            // A handler that restores its own stack pointer restores its own link register too.
            let is_hidden = self.arch.user_stack == UserStack::Hidden && rule.sp != rule.user_sp;
            let (sp, link) = match is_program {
                true => (user_sp.ok_or(WalkEnd::NoRule)?, link.filter(|_| !is_hidden)),
                false => (sp, link),
            };
            return Ok(Frame { spare, ..Frame::interrupted(pc, sp, fp, link) });
        }
        let may_be_frameless = !frame.is_calling() || frame.calls_helper;
        let has_risen = sp > frame.sp || sp == frame.sp && may_be_frameless;
        // A helper may pop a frame for the function that it serves.
        if !has_risen && !rule.switches_stack && !rule.is_helper {
            return Err(WalkEnd::BadStack);
        }
        let caller = Frame { spare, ..Frame::calling(pc, sp, true, fp) };
        let Frame { link, has_registers, .. } = *frame;
        Ok(if rule.is_helper {
            Frame { link, has_registers, calls_helper: true, ..caller }
        } else {
            caller
        })
    }

    pub(super) fn evaluate(
        &mut self,
        value: Option<Value>,
        frame: &Frame,
        caller_sp: Option<u64>,
        reach: Reach,
    ) -> Result<u64, WalkEnd> {
        let arch = self.arch;
        let Value { base, offset, load } = value.ok_or(WalkEnd::NoRule)?;
        let base = match base {
            CALLER_SP => caller_sp,
            TRAP_PC => self.handler.and_then(|it| self.machine.register(arch.trap_pc_in(it)?)),
            _ if base == arch.sp => Some(frame.sp),
            _ if base == arch.fp => frame.fp,
            _ if Some(base) == arch.link => frame.link,
            _ if Some(base) == arch.spare() && frame.spare.is_some() => frame.spare,
            USER_SP => match arch.user_stack {
                UserStack::Banked(name) if frame.has_registers => self.machine.register(name),
                _ => None,
            },
            _ if frame.has_registers => self.machine.general(arch, base),
            _ => None,
        };
        let sum = arch.wrap(base.ok_or(WalkEnd::NoRule)?.wrapping_add_signed(offset.into()));
        let Some(addend) = load else { return Ok(sum) };
        let stored = self.stack.word(sum, reach, self.machine)?;
        Ok(arch.wrap(stored.wrapping_add_signed(addend.into())))
    }

    /// `rule`, if it says where the frame record lies, makes the caller's `sp` exact.
    fn by_frame_pointer(&mut self, frame: &Frame, rule: Option<&Rule>) -> Result<Frame, WalkEnd> {
        let arch = self.arch;
        let record = &arch.frame_record;
        let fp = frame.fp.ok_or(WalkEnd::NoRule)?;
        let at = |words: i64| arch.wrap(fp.wrapping_add_signed(words * i64::from(arch.word)));
        // Nothing shows that this function keeps a frame pointer, or that it has no caller.
        if fp == 0 || at(record.caller_sp) <= frame.sp {
            let is_last_record = fp == 0 && self.callchain == Callchain::FramePointer;
            return Err(if is_last_record { WalkEnd::Root } else { WalkEnd::BadStack });
        }
        let reach = match rule {
            Some(Rule { switches_stack: true, .. }) => Reach::Anywhere,
            _ => Reach::Above(frame.sp),
        };
        let pc = self.stack.word(at(record.return_address), reach, self.machine)?;
        let caller_fp = self.stack.word(at(record.caller_fp), reach, self.machine)?;
        let (sp, sp_is_exact) = match rule.and_then(|rule| rule.fp) {
            Some(Value { base: CALLER_SP, offset, load: Some(0) }) => {
                (at(record.caller_fp).wrapping_add_signed(-i64::from(offset)), true)
            }
            _ => (at(record.caller_sp), record.sp_is_exact),
        };
        Ok(Frame::calling(pc, sp, sp_is_exact, Some(caller_fp)))
    }

    /// A running or interrupted function may not have made its frame. It has if the link register
    /// is stale from a call that it made, or if the frame record holds the same address.
    fn without_rule(&mut self, frame: &Frame) -> Result<Frame, WalkEnd> {
        let by_record = self.by_frame_pointer(frame, None);
        let Some(link) = frame.link.map(|link| self.code_address(link)) else { return by_record };
        let function = |address| self.map().function_start(self.linked(address));
        let call = ReturnAddress(link).call();
        let is_stale = self.map().section_at(self.linked(call)).is_some()
            && function(call) == function(frame.at.instruction());
        if is_stale || by_record.is_ok_and(|caller| self.code_address(caller.at.pc()) == link) {
            return by_record;
        }
        Ok(Frame::calling(link, frame.sp, false, frame.fp))
    }

    /// Strips a pointer signature and instruction-set bits.
    pub(super) fn code_address(&self, pointer: u64) -> u64 {
        const HIGH_HALF: u64 = 1 << 55;
        let arch = self.arch;
        let pointer = pointer & !arch.instruction_set_bits;
        let is_code = || self.map().section_at(self.linked(RunningAddress(pointer))).is_some();
        let masks = arch.signature_masks.filter(|_| !is_code());
        let is_high = pointer & HIGH_HALF != 0;
        match masks.and_then(|names| self.machine.register(names[usize::from(is_high)])) {
            Some(mask) if is_high => pointer | mask,
            Some(mask) => pointer & !mask,
            None => pointer,
        }
    }

    /// The placement of the code at an address that the walk has come to from `frame`.
    fn place(
        &self,
        frame: &Frame,
        address: RunningAddress,
        is_interrupted: bool,
    ) -> Option<Placement> {
        let arrival = Arrival { from: (frame.at.instruction(), self.placement), is_interrupted };
        self.locator.caller(address, arrival, self.machine)
    }

    /// Accepts a caller only if its address is in a module's code, and just after a call.
    pub(super) fn arrive(&mut self, frame: &Frame, mut caller: Frame) -> Result<Frame, WalkEnd> {
        if self.arch.stacks_exceptions && caller.at.pc() >= EXCEPTION_RETURNS {
            caller = stacked_by_processor(&caller, self.stack, self.machine)?;
        }
        let (pc, set) = (self.code_address(caller.at.pc()), self.arch.for_address(caller.at.pc()));
        caller.at = caller.at.with_pc(pc);
        // Zero ends a chain, unless a program that starts there was interrupted.
        let may_be_code = pc != 0 || !caller.is_calling() && !self.arch.stacks_exceptions;
        let placement =
            may_be_code.then(|| self.place(frame, caller.at.instruction(), !caller.is_calling()));
        let placement = placement.flatten();
        if pc == 0 && placement.is_none_or(|found| found.module == self.placement.module) {
            return Err(WalkEnd::Root);
        }
        if !caller.is_calling() {
            self.placement = placement.ok_or(WalkEnd::TrapFromUnknownCode)?;
            return Ok(caller);
        }
        let placed = placement.or_else(|| self.place(frame, RunningAddress(pc), false));
        let callee = (self.placement.module, self.linked(frame.at.instruction()));
        self.placement = placed.ok_or(WalkEnd::BadReturnAddress)?;
        let (map, linked) = (self.map(), self.linked(RunningAddress(pc)));
        let is_entry = self.rules.is_entry(map, self.placement.module, linked);
        let callee = Some(callee.1).filter(|_| callee.0 == self.placement.module);
        if placement.is_some()
            && self.follows_call(set, ReturnAddress(pc))
            && (!is_entry || map.may_return_to_entry(linked, callee))
        {
            return Ok(caller);
        }
        // A kernel plants addresses that no call pushed: the way out of a trap, or a new task's entry.
        match map.rule_at(linked) {
            Some(Rule { entry: Entry::Trap, .. }) => {
                Ok(Frame { at: Resumption::Interrupted(RunningAddress(pc)), ..caller })
            }
            _ if is_entry => Err(WalkEnd::Root),
            _ => Err(WalkEnd::BadReturnAddress),
        }
    }

    fn follows_call(&self, arch: &Arch, ReturnAddress(pc): ReturnAddress) -> bool {
        // Kernels patch calls into their code, so the running bytes are asked if the file has none.
        let mut running = [0; 8];
        arch.ends_in_call(self.map().code_before(self.linked(RunningAddress(pc))))
            || self.machine.read(pc.wrapping_sub(8), &mut running) && arch.ends_in_call(&running)
    }
}
