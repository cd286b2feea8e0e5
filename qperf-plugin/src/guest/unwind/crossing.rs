//! The step from a trap's handler to the code that it interrupted.

use qperf_format::address::{Code, LinkedAddress, Location, Placement};
use qperf_format::arch::Mode;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::Rule;

use super::frame::Frame;
use super::stack::Reach;
use super::walk::Walk;
use crate::guest::entrances::Interrupted;
use crate::guest::machine::Machine;
use crate::guest::spaces::Space;
use crate::guest::traps::HandOver;

impl<M: Machine> Walk<'_, M> {
    /// If the frame is the outermost of a trap that was noted, what that trap interrupted.
    pub(super) fn noted(
        &mut self,
        frame: &Frame,
        rule: Option<&Rule>,
    ) -> Option<Result<Interrupted, WalkEnd>> {
        if !self.traps.has_any() {
            return None;
        }
        let start = self.map().function_start(self.linked(frame.at.instruction()))?;
        let function = Code { module: self.placement.module, address: LinkedAddress(start) };
        let is_function = rule.is_some_and(Rule::is_of_function);
        let mode = self.handler.filter(|_| !frame.is_calling());
        if let Some(entering) = mode.and_then(|mode| self.traps.entering(mode, self.machine))
            && (!is_function || entering.vector == function)
        {
            return Some(entering.interrupted.ok_or(WalkEnd::TrapStateLost));
        }
        let rule = rule.filter(|rule| self.can_apply(frame, rule));
        let (saved_sp, saved_pc) = rule.map_or((None, None), |rule| (rule.sp, rule.pc));
        let reach = rule.map_or(Reach::Above(frame.sp), |rule| Reach::of(rule, frame));
        let caller_sp = self.evaluate(saved_sp, frame, None, reach).ok();
        // Entry code may call several handlers. Only the first call is noted, so where the rule
        // finds the stack pointer of a kernel, the note must have the same.
        if let Some((how, note)) = self.traps.handled_at(frame.sp)
            && how == HandOver::CallFrom(function)
            && (is_function || note.mode == Mode::User || caller_sp.is_none_or(|sp| sp == note.sp))
            && (is_function || saved_pc.is_none() || frame.is_calling())
        {
            return Some(Ok(note));
        }
        let (HandOver::JumpTo(handler, link), note) = self.traps.handled_at(caller_sp?)? else {
            return None;
        };
        // The stack may since have been given to a new task. A handler's tail call is told from that
        // by the link register, which it hands on. On x86 the old word would still be on the stack.
        let returns_to = self.evaluate(saved_pc, frame, caller_sp, reach).ok();
        let has_link = returns_to.map(|it| self.code_address(it) == self.code_address(link));
        let is_same = match function == handler {
            true => has_link != Some(false),
            false => has_link == Some(true) && link != 0 && self.arch.link.is_some(),
        };
        (is_function && is_same).then_some(Ok(note))
    }

    /// The frame that a trap has just interrupted. `vector` is `None` in code that no module holds.
    pub(super) fn before_trap(
        &mut self,
        vector: Option<&Frame>,
        state: Interrupted,
    ) -> Result<Frame, WalkEnd> {
        let frame = self.cross_as_noted(state);
        let pc = frame.at.instruction();
        match vector {
            Some(vector) => self.arrive(vector, frame),
            None => match self.locator.location(pc, self.machine) {
                Location::Known(code) => {
                    self.placement = Placement::of(code, pc);
                    Ok(frame)
                }
                Location::Unknown(_) => Err(WalkEnd::TrapFromUnknownCode),
            },
        }
    }

    pub(super) fn cross_as_noted(&mut self, note: Interrupted) -> Frame {
        self.program = (note.mode == Mode::User).then_some(note);
        self.cross(Some(note.mode), note.root_register);
        Frame { spare: note.spare, ..Frame::interrupted(note.pc, note.sp, note.fp, note.link) }
    }

    /// Goes on with the memory and the trap registers of interrupted code, whose mode and page
    /// tables are these as far as they are known.
    pub(super) fn cross(&mut self, mode: Option<Mode>, root: Option<u64>) {
        let Some(system) = &self.arch.system else { return self.handler = None };
        let (machine, handler) = (self.machine, self.handler.take());
        let read = |name: &str| machine.register(name);
        let current = machine.root_register(self.arch);
        // Firmware runs without the page tables that are set.
        let is_out_of_firmware = |&mode: &Mode| mode != Mode::Firmware;
        let below_firmware = handler
            .filter(|&handler| handler == Mode::Firmware)
            .and_then(|handler| {
                mode.or_else(|| Some((system.vectors.as_ref()?.interrupted)(handler, &read)?.0))
            })
            .filter(is_out_of_firmware);
        let other = root.filter(|_| root != current).or(below_firmware.and(current));
        let other = other.filter(|&root| (system.tables)(root, &read).is_some());
        machine.space.set(match (other, machine.space.get()) {
            (Some(root), _) | (None, Space::Other(root)) => Space::Other(root),
            (None, _) => Space::WithUserPages,
        });
        self.handler = below_firmware;
        self.stack.leave_page();
    }
}
