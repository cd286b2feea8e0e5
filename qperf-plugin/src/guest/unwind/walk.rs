//! One step of a stack walk: recovers the registers of a frame's caller, and checks that the result
//! can be a caller.

use qperf_format::address::{Code, LinkedAddress, Placement, ReturnAddress, RunningAddress};
use qperf_format::arch::{Arch, Mode, UserStack};
use qperf_format::code_map::CodeMap;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{CALLER_SP, Entry, Rule, TRAP_PC, USER_SP, Value};
use qperf_format::settings::Callchain;

use super::frame::Frame;
use super::rules::RecentRules;
use super::stack::{Reach, StackReader};
use crate::guest::locate::{Arrival, Locator};
use crate::guest::machine::Machine;
use crate::guest::spaces::{InSpace, Space};
use crate::guest::traps::TrapFrames;
use crate::guest::vectors::TrapFrame;

pub struct Walk<'a, M> {
    pub arch: &'static Arch,
    pub callchain: Callchain,
    pub stack: &'a mut StackReader,
    pub rules: &'a mut RecentRules,
    pub locator: &'a Locator,
    pub traps: &'a TrapFrames,
    pub machine: &'a InSpace<'a, M>,
    /// The module of the current frame, and where that module is loaded.
    pub placement: Placement,
    /// The current frame's mode, for as long as that mode's trap registers (such as `sepc`)
    /// describe the trap that the frame is in. It is `None` after crossing a trap, except one into
    /// firmware.
    pub handler_mode: Option<Mode>,
    /// The trap frame that the walk crossed last, if it interrupted user code.
    pub user_trap: Option<TrapFrame>,
    /// The stored trap frames that the walk has crossed.
    pub crossed: Vec<TrapFrame>,
    /// The caller that the last step refused, because no module has a call before its address.
    pub unknown_caller: Option<Frame>,
    /// Whether the last step left a program's entry point for another file, which may be its loader.
    pub has_left_program: bool,
    /// Whether the walk has ended at a return address of zero.
    pub has_met_zero: bool,
    /// Whether the walk has crossed a Cortex-M's exception into thread mode.
    pub has_reached_thread: bool,
}

impl<'a, M: Machine> Walk<'a, M> {
    pub(super) fn map(&self) -> &'a CodeMap {
        self.locator.map(self.placement.module)
    }

    /// The linked address in the current frame's module.
    pub(super) fn linked(&self, address: RunningAddress) -> u64 {
        self.placement.linked(address).0
    }

    /// The start of the current frame's function.
    pub(super) fn function(&self, frame: &Frame) -> Option<Code> {
        let start = self.map().function_start(self.linked(frame.instruction()))?;
        Some(Code { module: self.placement.module, address: LinkedAddress(start) })
    }

    pub fn caller(&mut self, frame: &Frame) -> Result<Frame, WalkEnd> {
        let (map, address) = (self.map(), self.linked(frame.instruction()));
        let module = self.placement.module;
        let rule = self.rules.at(map, module, address);
        let caller = match self.trap_frame(frame, rule) {
            Some(trap) => Ok(self.cross_to(trap)),
            None if self.rules.is_endless(map, module, address) => {
                self.by_entry(frame, rule).map_or_else(|| self.unwind(frame, rule), Ok)
            }
            None => self.unwind(frame, rule),
        };
        let arrived = caller.and_then(|caller| {
            self.arrive(frame, caller).inspect(|_| self.stack.confirm(caller.pc))
        });
        // A file's entry point is the root, unless the file itself calls it or the caller is a
        // loader in another file.
        let entry = map.entry_point.as_ref().filter(|it| it.function.contains(&address));
        let entry = entry.filter(|_| caller.map_or(true, |it| it.is_calling));
        self.has_left_program = entry.is_some() && self.placement.module != module;
        if entry.is_some_and(|it| arrived.is_err() || !it.is_called && !self.has_left_program) {
            return Err(WalkEnd::Root);
        }
        if let (Ok(caller), Err(WalkEnd::BadReturnAddress)) = (caller, arrived) {
            self.unknown_caller = Some(caller);
        }
        arrived.map_err(|end| match (end, map.entry_without_call(address)) {
            (WalkEnd::BadReturnAddress, Some(Entry::Root)) => WalkEnd::Root,
            (WalkEnd::BadReturnAddress, Some(Entry::Trap)) => WalkEnd::TrapStateLost,
            _ => end,
        })
    }

    /// Recovers the caller's registers by the rule or by frame pointers, as `--callchain` allows.
    fn unwind(&mut self, frame: &Frame, rule: Option<&Rule>) -> Result<Frame, WalkEnd> {
        let callchain = self.callchain;
        // Arm and Thumb code have different frame pointers, and only a rule tells which is in use.
        let keeps_record = frame.is_calling && !frame.calls_helper && self.arch.other_fp.is_none();
        match rule {
            Some(Rule { entry: Entry::Root, .. }) => Err(WalkEnd::Root),
            Some(rule) if callchain == Callchain::Cfi && rule.derived => Err(WalkEnd::NoRule),
            None if callchain == Callchain::Cfi => Err(WalkEnd::NoRule),
            Some(rule) if rule.entry == Entry::Trap && self.can_apply(frame, rule) => {
                self.by_rule(frame, rule).map_err(|_| WalkEnd::TrapStateLost)
            }
            Some(Rule { entry: Entry::Trap, .. }) => Err(WalkEnd::TrapStateLost),
            // Even with `--callchain fp`, an interrupted frame is unwound by its rule, since it may
            // not have set its frame pointer yet.
            Some(rule) if callchain == Callchain::FramePointer && keeps_record => {
                self.by_frame_pointer(frame, Some(rule))
            }
            Some(rule) if self.can_apply(frame, rule) => self.by_rule(frame, rule),
            None if !frame.is_calling => self.without_rule(frame),
            rule => self.by_frame_pointer(frame, rule),
        }
    }

    /// The caller of an endless function, as it was saved when the function was entered.
    fn by_entry(&mut self, frame: &Frame, rule: Option<&Rule>) -> Option<Frame> {
        let function = self.function(frame)?;
        let rule = rule.filter(|it| self.can_apply(frame, it))?;
        let sp = self.evaluate(rule.sp, frame, None, Reach::Above(frame.sp)).ok()?;
        let link = self.traps.endless.get(function, sp)?;
        Some(Frame::calling(link.return_address, sp, true, link.fp))
    }

    /// A rule that is based on the stack pointer needs the pointer's exact value.
    pub(super) fn can_apply(&self, frame: &Frame, rule: &Rule) -> bool {
        frame.sp_is_exact || rule.sp.is_none_or(|value| value.base != self.arch.sp)
    }

    fn by_rule(&mut self, frame: &Frame, rule: &Rule) -> Result<Frame, WalkEnd> {
        let reach = Reach::of(Some(rule), frame);
        let sp = self.evaluate(rule.sp, frame, None, reach)?;
        let pc = self.evaluate(rule.pc, frame, Some(sp), reach)?;
        let [fp, link, extra, user_sp] = [rule.fp, rule.link, rule.extra, rule.user_sp]
            .map(|value| self.evaluate(value, frame, Some(sp), reach).ok());
        if rule.entry == Entry::Trap {
            self.cross(None, None);
            let is_program = self.arch.user_stack != UserStack::Shared
                && (self.place(frame, RunningAddress(pc), true))
                    .is_some_and(|found| found.module != self.placement.module);
            // Where user mode's registers are hidden, a handler that restores its own stack pointer
            // also restores its own link register, and not the program's.
            let is_hidden = self.arch.user_stack == UserStack::Hidden && rule.sp != rule.user_sp;
            let (sp, link) = match is_program {
                true => (user_sp.ok_or(WalkEnd::NoRule)?, if is_hidden { None } else { link }),
                false => (sp, link),
            };
            return Ok(Frame { extra, ..Frame::interrupted(pc, sp, fp, link) });
        }
        let may_be_frameless = !frame.is_calling || frame.calls_helper;
        let has_risen = sp > frame.sp || sp == frame.sp && may_be_frameless;
        // A helper, which is code that a compiler shares between functions, may be pushing or
        // popping the function's frame, so its caller's stack pointer can be lower.
        if !has_risen && !rule.switches_stack && !rule.is_helper {
            return Err(WalkEnd::BadStack);
        }
        let caller = Frame { extra, ..Frame::calling(pc, sp, true, fp) };
        if rule.is_helper {
            let Frame { link, has_registers, .. } = *frame;
            return Ok(Frame { link, has_registers, calls_helper: true, ..caller });
        }
        Ok(caller)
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
            TRAP_PC => self.handler_mode.and_then(|it| self.machine.register(arch.trap_pc_in(it)?)),
            _ if base == arch.sp => Some(frame.sp),
            _ if base == arch.fp => frame.fp,
            _ if Some(base) == arch.link => frame.link,
            _ if Some(base) == arch.extra_register() && frame.extra.is_some() => frame.extra,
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

    /// Follows the frame pointer. If `rule` says where in the frame the caller's frame pointer is
    /// saved, the caller's `sp` is exact.
    pub(super) fn by_frame_pointer(
        &mut self,
        frame: &Frame,
        rule: Option<&Rule>,
    ) -> Result<Frame, WalkEnd> {
        let arch = self.arch;
        let record = &arch.frame_record;
        let fp = frame.fp.ok_or(WalkEnd::NoRule)?;
        let at = |words: i64| arch.wrap(fp.wrapping_add_signed(words * i64::from(arch.word)));
        // A function without a frame pointer may have any value in that register. So zero marks the
        // root only with `--callchain fp`.
        if fp == 0 || at(record.caller_sp) <= frame.sp {
            let is_last_record = fp == 0 && self.callchain == Callchain::FramePointer;
            return Err(if is_last_record { WalkEnd::Root } else { WalkEnd::BadStack });
        }
        let reach = Reach::of(rule, frame);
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

    /// Unwinds a running or interrupted function that has no rule. Until the function has made its
    /// frame, its caller is in the link register. The frame exists if the link register points back
    /// into the function itself, or if the frame record holds the same address.
    fn without_rule(&mut self, frame: &Frame) -> Result<Frame, WalkEnd> {
        let by_record = self.by_frame_pointer(frame, None);
        let Some(link) = frame.link.map(|link| self.code_address(link)) else { return by_record };
        let function = |address| self.map().function_start(self.linked(address));
        let call = ReturnAddress(link).call();
        let is_stale = self.map().section_at(self.linked(call)).is_some()
            && function(call) == function(frame.instruction());
        if is_stale || by_record.is_ok_and(|caller| self.code_address(caller.pc) == link) {
            return by_record;
        }
        Ok(Frame::calling(link, frame.sp, false, frame.fp))
    }

    /// Strips a pointer signature and instruction-set bits.
    pub(super) fn code_address(&self, pointer: u64) -> u64 {
        const HIGH_HALF: u64 = 1 << 55;
        let arch = self.arch;
        let pointer = pointer & !arch.instruction_set_bits;
        let Some(mask_registers) = arch.signature_masks else { return pointer };
        if self.map().section_at(self.linked(RunningAddress(pointer))).is_some() {
            return pointer;
        }
        let is_high = pointer & HIGH_HALF != 0;
        match self.machine.register(mask_registers[usize::from(is_high)]) {
            Some(mask) if is_high => pointer | mask,
            Some(mask) => pointer & !mask,
            None => pointer,
        }
    }

    /// Finds the module at an address that the walk has reached from a frame.
    fn place(&self, from: &Frame, to: RunningAddress, is_interrupted: bool) -> Option<Placement> {
        let is_in_other_space =
            is_interrupted && matches!(self.machine.space.get(), Space::Other(_));
        let arrival = Arrival {
            from: (from.instruction(), self.placement),
            is_interrupted,
            is_in_other_space,
        };
        self.locator.caller(to, arrival, self.machine)
    }

    /// Makes `caller` the current frame, provided that its address is in a module's code, and just
    /// after a call unless a trap interrupted it.
    pub(super) fn arrive(&mut self, frame: &Frame, mut caller: Frame) -> Result<Frame, WalkEnd> {
        if self.arch.stacks_exceptions {
            caller = self.cortex_m_caller(caller)?;
        }
        let (pc, set) = (self.code_address(caller.pc), self.arch.for_address(caller.pc));
        caller.pc = pc;
        // A pc of zero marks the root, unless a program loaded at zero was interrupted there.
        let may_be_code = pc != 0 || !caller.is_calling && !self.arch.stacks_exceptions;
        let place_call = || self.place(frame, caller.instruction(), !caller.is_calling);
        let placement = may_be_code.then(place_call).flatten();
        if pc == 0 && placement.is_none_or(|found| found.module == self.placement.module) {
            self.has_met_zero = true;
            return Err(WalkEnd::Root);
        }
        if !caller.is_calling {
            self.placement = placement.ok_or(WalkEnd::TrapFromUnknownCode)?;
            return Ok(caller);
        }
        let placed = placement.or_else(|| self.place(frame, RunningAddress(pc), false));
        let (callee_module, callee) = (self.placement.module, self.linked(frame.instruction()));
        self.placement = placed.ok_or(WalkEnd::BadReturnAddress)?;
        let (map, linked) = (self.map(), self.linked(RunningAddress(pc)));
        let is_function_start = self.rules.is_function_start(map, self.placement.module, linked);
        let callee = (callee_module == self.placement.module).then_some(callee);
        if placement.is_some()
            && self.follows_call(set, ReturnAddress(pc))
            && (!is_function_start || map.may_return_to_entry(linked, callee))
        {
            return Ok(caller);
        }
        // Kernels forge return addresses, to a trap's exit code or to a new task's entry.
        match map.rule_at(linked) {
            Some(Rule { entry: Entry::Trap, .. }) => Ok(Frame { is_calling: false, ..caller }),
            _ if is_function_start => Err(WalkEnd::Root),
            _ => Err(WalkEnd::BadReturnAddress),
        }
    }

    fn follows_call(&self, arch: &Arch, ReturnAddress(pc): ReturnAddress) -> bool {
        // Kernels patch calls into their code, so guest memory is read if the file shows no call.
        let mut running = [0; 8];
        arch.ends_in_call(self.map().code_before(self.linked(RunningAddress(pc))))
            || self.machine.read(pc.wrapping_sub(8), &mut running) && arch.ends_in_call(&running)
    }
}
