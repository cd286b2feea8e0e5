//! One walk, from a running frame to the last caller that can be found.

use qperf_format::address::{Code, Location, Placement, ReturnAddress, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::code_map::CodeMap;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{CALLER_SP, Entry, Register, Rule, TRAP_PC, Value};
use qperf_format::settings::Callchain;

use super::frame::{Frame, Resumption};
use super::rules::RecentRules;
use super::stack::{Reach, StackReader};
use crate::guest::locate::{Arrival, Locator};
use crate::guest::machine::Machine;

/// A call that has not returned yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The caller's stack pointer, or a lower bound where frame pointers give no more.
    pub sp: u64,
    pub returns_to: Location,
}

pub struct Unwinder {
    arch: &'static Arch,
    callchain: Callchain,
    max_depth: usize,
    stack: StackReader,
    rules: RecentRules,
    /// Those that the last stack was walked through, leaf first.
    placements: Vec<Placement>,
}

impl Unwinder {
    pub fn new(arch: &'static Arch, callchain: Callchain, max_depth: u32) -> Self {
        let (stack, rules) = (StackReader::new(arch), RecentRules::default());
        Self {
            arch,
            callchain,
            max_depth: max_depth as usize,
            stack,
            rules,
            placements: Vec::new(),
        }
    }

    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// Replaces `frames` with the stack of the code at `pc`, leaf first.
    pub fn stack(
        &mut self,
        locator: &Locator,
        machine: &impl Machine,
        mode: Mode,
        (pc, leaf): (RunningAddress, Location),
        frames: &mut Vec<Location>,
    ) -> WalkEnd {
        frames.clear();
        frames.push(leaf);
        self.placements.clear();
        if let Location::Known(code) = leaf {
            self.placements.push(Placement::of(code, pc));
        }
        match leaf {
            Location::Unknown(_) => WalkEnd::UnknownCode,
            Location::Known(_) if self.callchain == Callchain::Leaf => WalkEnd::NotWalked,
            // The rules are for 64-bit code.
            Location::Known(code) if mode == Mode::Legacy => {
                match locator.map(code.module).rule_at(code.address.0) {
                    Some(Rule { entry: Entry::Root, .. }) => WalkEnd::Root,
                    _ => WalkEnd::NoRule,
                }
            }
            Location::Known(code) => {
                let max_depth = self.max_depth;
                self.walk(locator, machine, mode, pc, Placement::of(code, pc), |_, location| {
                    let has_room = frames.len() < max_depth;
                    frames.extend(has_room.then_some(location));
                    has_room
                })
            }
        }
    }

    /// The outermost of the calls that led to the code at `pc` for which `is_wanted` holds. Code
    /// that a trap interrupted did not lead to the handler, so the search ends there.
    pub fn outermost_call(
        &mut self,
        locator: &Locator,
        machine: &impl Machine,
        mode: Mode,
        (pc, leaf): (RunningAddress, Code),
        is_wanted: impl Fn(Code) -> bool,
    ) -> Option<Call> {
        // The rules are for 64-bit code.
        if mode == Mode::Legacy {
            return None;
        }
        self.placements.clear();
        let (mut found, mut room) = (None, self.max_depth);
        self.walk(locator, machine, mode, pc, Placement::of(leaf, pc), |frame, location| {
            if frame.is_calling() && matches!(location, Location::Known(code) if is_wanted(code)) {
                found = Some(Call { sp: frame.sp, returns_to: location.plus(1) });
            }
            room -= 1;
            frame.is_calling() && room > 0
        });
        found
    }

    /// Visits the callers of the code at `pc`, for as long as `visit` returns true.
    fn walk(
        &mut self,
        locator: &Locator,
        machine: &impl Machine,
        mode: Mode,
        pc: RunningAddress,
        placement: Placement,
        mut visit: impl FnMut(&Frame, Location) -> bool,
    ) -> WalkEnd {
        self.stack.forget();
        let arch = self.arch;
        let trap_pc =
            arch.trap_pc.iter().find(|(handler, _)| *handler == mode).map(|&(_, name)| name);
        let mut walk = Walk { unwinder: self, locator, machine, placement, trap_pc };
        let Some(sp) = walk.live(arch.sp) else { return WalkEnd::BadStack };
        let (fp, link) = (walk.live(arch.fp), arch.link.and_then(|link| walk.live(link)));
        let mut frame = Frame { at: Resumption::Live(pc), sp, sp_is_exact: true, fp, link };
        loop {
            frame = match walk.caller(&frame) {
                Ok(caller) => caller,
                Err(end) => return end,
            };
            if walk.unwinder.placements.last() != Some(&walk.placement) {
                walk.unwinder.placements.push(walk.placement);
            }
            if !visit(&frame, walk.placement.location(frame.at.instruction())) {
                return WalkEnd::DepthLimit;
            }
        }
    }
}

struct Walk<'a, M> {
    unwinder: &'a mut Unwinder,
    locator: &'a Locator,
    machine: &'a M,
    /// The placement of the code of the frame that was reached last.
    placement: Placement,
    /// The register with the interrupted address. It knows only of the innermost trap.
    trap_pc: Option<&'static str>,
}

impl<'a, M: Machine> Walk<'a, M> {
    fn map(&self) -> &'a CodeMap {
        self.locator.map(self.placement.module)
    }

    /// The address as the current frame's code map has it.
    fn linked(&self, address: RunningAddress) -> u64 {
        self.placement.linked(address).0
    }

    fn live(&self, register: Register) -> Option<u64> {
        self.machine.register(self.unwinder.arch.registers.get(usize::from(register))?)
    }

    fn caller(&mut self, frame: &Frame) -> Result<Frame, WalkEnd> {
        let (arch, callchain) = (self.unwinder.arch, self.unwinder.callchain);
        let (map, address) = (self.map(), self.linked(frame.at.instruction()));
        let rule = self.unwinder.rules.at(map, self.placement.module, address);
        let needs_sp = |rule: &Rule| rule.sp.is_some_and(|value| value.base == arch.sp);
        let is_call = frame.is_calling();
        let caller = match rule {
            Some(Rule { entry: Entry::Root, .. }) => return Err(WalkEnd::Root),
            Some(rule) if callchain == Callchain::Cfi && rule.derived => {
                return Err(WalkEnd::NoRule);
            }
            None if callchain == Callchain::Cfi => return Err(WalkEnd::NoRule),
            Some(rule) if rule.entry == Entry::Trap => match frame.sp_is_exact || !needs_sp(rule) {
                true => self.by_rule(frame, rule).map_err(|_| WalkEnd::TrapStateLost)?,
                false => return Err(WalkEnd::TrapStateLost),
            },
            // Frame pointers alone cannot tell whether a function has made its frame yet.
            Some(rule) if callchain == Callchain::FramePointer && is_call => {
                self.by_frame_pointer(frame, Some(rule))?
            }
            Some(rule) if frame.sp_is_exact || !needs_sp(rule) => self.by_rule(frame, rule)?,
            None if !is_call => self.without_rule(frame)?,
            rule => self.by_frame_pointer(frame, rule)?,
        };
        let arrived =
            self.arrive(frame, caller).inspect(|_| self.unwinder.stack.confirm(caller.at.pc()));
        arrived.map_err(|end| match (end, map.entry_without_call(address)) {
            (WalkEnd::BadReturnAddress, Some(Entry::Root)) => WalkEnd::Root,
            (WalkEnd::BadReturnAddress, Some(Entry::Trap)) => WalkEnd::TrapStateLost,
            _ => end,
        })
    }

    fn by_rule(&mut self, frame: &Frame, rule: &Rule) -> Result<Frame, WalkEnd> {
        let reach = if rule.switches_stack { Reach::Anywhere } else { Reach::Above(frame.sp) };
        let sp = self.evaluate(rule.sp, frame, None, reach)?;
        let pc = self.evaluate(rule.pc, frame, Some(sp), reach)?;
        let fp = self.evaluate(rule.fp, frame, Some(sp), reach).ok();
        let link = self.evaluate(rule.link, frame, Some(sp), reach).ok();
        if rule.entry == Entry::Trap {
            let is_other_program = || {
                self.place(frame, RunningAddress(pc), true)
                    .is_some_and(|found| found.module != self.placement.module)
            };
            let sp = match self.unwinder.arch.banks_user_sp && is_other_program() {
                true => self.evaluate(rule.user_sp, frame, Some(sp), reach)?,
                false => sp,
            };
            return Ok(Frame::interrupted(pc, sp, fp, link));
        }
        let has_risen = sp > frame.sp || sp == frame.sp && !frame.is_calling();
        if !has_risen && !rule.switches_stack {
            return Err(WalkEnd::BadStack);
        }
        Ok(Frame::calling(pc, sp, true, fp))
    }

    fn evaluate(
        &mut self,
        value: Option<Value>,
        frame: &Frame,
        caller_sp: Option<u64>,
        reach: Reach,
    ) -> Result<u64, WalkEnd> {
        let arch = self.unwinder.arch;
        let Value { base, offset, load } = value.ok_or(WalkEnd::NoRule)?;
        let base = match base {
            CALLER_SP => caller_sp,
            TRAP_PC => self.trap_pc.and_then(|name| self.machine.register(name)),
            _ if base == arch.sp => Some(frame.sp),
            _ if base == arch.fp => frame.fp,
            _ if Some(base) == arch.link => frame.link,
            _ if matches!(frame.at, Resumption::Live(_)) => self.live(base),
            _ => None,
        };
        let sum = arch.wrap(base.ok_or(WalkEnd::NoRule)?.wrapping_add_signed(offset.into()));
        let Some(addend) = load else { return Ok(sum) };
        let stored = self.unwinder.stack.word(sum, reach, self.machine)?;
        Ok(arch.wrap(stored.wrapping_add_signed(addend.into())))
    }

    /// `rule`, if it says where the frame record lies, makes the caller's `sp` exact.
    fn by_frame_pointer(&mut self, frame: &Frame, rule: Option<&Rule>) -> Result<Frame, WalkEnd> {
        let arch = self.unwinder.arch;
        let record = &arch.frame_record;
        let fp = frame.fp.ok_or(WalkEnd::NoRule)?;
        let at = |words: i64| arch.wrap(fp.wrapping_add_signed(words * i64::from(arch.word)));
        // Nothing shows that this function keeps a frame pointer, or that it has no caller.
        if fp == 0 || at(record.caller_sp) <= frame.sp {
            let is_last_record = fp == 0 && self.unwinder.callchain == Callchain::FramePointer;
            return Err(if is_last_record { WalkEnd::Root } else { WalkEnd::BadStack });
        }
        let reach = match rule {
            Some(Rule { switches_stack: true, .. }) => Reach::Anywhere,
            _ => Reach::Above(frame.sp),
        };
        let pc = self.unwinder.stack.word(at(record.return_address), reach, self.machine)?;
        let caller_fp = self.unwinder.stack.word(at(record.caller_fp), reach, self.machine)?;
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
    fn code_address(&self, pointer: u64) -> u64 {
        const HIGH_HALF: u64 = 1 << 55;
        let arch = self.unwinder.arch;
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
    fn arrive(&mut self, frame: &Frame, mut caller: Frame) -> Result<Frame, WalkEnd> {
        const EXCEPTION_RETURNS: u64 = 0xffff_ff00;
        if self.unwinder.arch.stacks_exceptions && caller.at.pc() >= EXCEPTION_RETURNS {
            caller = self.stacked_by_processor(&caller)?;
        }
        let pc = self.code_address(caller.at.pc());
        caller.at = caller.at.with_pc(pc);
        if pc == 0 {
            return Err(WalkEnd::Root);
        }
        let placement = self.place(frame, caller.at.instruction(), !caller.is_calling());
        if !caller.is_calling() {
            self.trap_pc = None;
            self.placement = placement.ok_or(WalkEnd::TrapFromUnknownCode)?;
            return Ok(caller);
        }
        let placed = placement.or_else(|| self.place(frame, RunningAddress(pc), false));
        self.placement = placed.ok_or(WalkEnd::BadReturnAddress)?;
        if placement.is_some() && self.follows_call(ReturnAddress(pc)) {
            return Ok(caller);
        }
        // A kernel plants addresses that no call pushed: the way out of a trap, or a new task's entry.
        let planted = self.linked(RunningAddress(pc));
        match self.map().rule_at(planted) {
            Some(Rule { entry: Entry::Trap, .. }) => {
                Ok(Frame { at: Resumption::Interrupted(RunningAddress(pc)), ..caller })
            }
            _ if self.map().function_start(planted) == Some(planted) => Err(WalkEnd::Root),
            _ => Err(WalkEnd::BadReturnAddress),
        }
    }

    fn follows_call(&self, ReturnAddress(pc): ReturnAddress) -> bool {
        let arch = self.unwinder.arch;
        // Kernels patch calls into their code, so the running bytes are asked if the file has none.
        let mut running = [0; 8];
        arch.ends_in_call(self.map().code_before(self.linked(RunningAddress(pc))))
            || self.machine.read(pc.wrapping_sub(8), &mut running) && arch.ends_in_call(&running)
    }

    /// The frame that a Cortex-M saved on taking the exception that `handler` returns from.
    fn stacked_by_processor(&mut self, handler: &Frame) -> Result<Frame, WalkEnd> {
        const AFTER_RESET: u64 = 0xffff_fffe;
        const ON_PROCESS_STACK: u64 = 1 << 2;
        const WITHOUT_FLOATS: u64 = 1 << 4;
        const WAS_PADDED: u64 = 1 << 9;
        if handler.at.pc() >= AFTER_RESET {
            return Err(WalkEnd::Root);
        }
        let base = match handler.at.pc() & ON_PROCESS_STACK {
            0 => handler.sp_is_exact.then_some(handler.sp),
            _ => self.machine.register("psp"),
        };
        let base = base.ok_or(WalkEnd::TrapStateLost)?;
        let mut word = |index: u64| {
            let word = self.unwinder.stack.word(base + 4 * index, Reach::Above(base), self.machine);
            word.map_err(|_| WalkEnd::TrapStateLost)
        };
        let (link, pc, status) = (word(5)?, word(6)?, word(7)?);
        let words = if handler.at.pc() & WITHOUT_FLOATS == 0 { 26 } else { 8 };
        let sp = base + 4 * (words + u64::from(status & WAS_PADDED != 0));
        Ok(Frame::interrupted(pc, sp, handler.fp, Some(link)))
    }
}
