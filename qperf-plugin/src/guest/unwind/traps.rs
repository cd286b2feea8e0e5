//! The step of a stack walk that crosses a trap: from the trap's entry code or handler to the code
//! that was interrupted.

use qperf_format::address::{Location, Placement};
use qperf_format::arch::Mode;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::Rule;

use super::frame::Frame;
use super::stack::Reach;
use super::walk::Walk;
use crate::guest::cortex_m::active_exception;
use crate::guest::machine::Machine;
use crate::guest::spaces::Space;
use crate::guest::traps::HandlerEntry;
use crate::guest::vectors::TrapFrame;

impl<M: Machine> Walk<'_, M> {
    /// The stored trap frame to go on from, if `frame` is the outermost frame of a trap. A trap cannot
    /// have interrupted its own handler, so no trap frame is given twice.
    pub(super) fn trap_frame(&mut self, frame: &Frame, rule: Option<&Rule>) -> Option<TrapFrame> {
        let trap = self.traps.is_in_use().then(|| self.stored_trap_frame(frame, rule))??;
        (!self.crossed.contains(&trap)).then(|| {
            self.crossed.push(trap);
            trap
        })
    }

    fn stored_trap_frame(&mut self, frame: &Frame, rule: Option<&Rule>) -> Option<TrapFrame> {
        let function = self.function(frame)?;
        if self.arch.stacks_exceptions {
            let is_handling = || active_exception(self.machine).is_some_and(|it| it != 0);
            return self.traps.stacked_for(function).filter(|_| is_handling());
        }
        let is_function = rule.is_some_and(Rule::is_of_function);

        // The frame may be entry code that is running.
        if !frame.is_calling
            && let Some(mode) = self.handler_mode
            && let Some(entering) = self.traps.entering(mode, self.machine)
            && (!is_function || self.traps.is_entry_code(function))
        {
            return entering.frame;
        }
        let rule = rule.filter(|rule| self.can_apply(frame, rule));
        let (saved_sp, saved_pc) = rule.map_or((None, None), |rule| (rule.sp, rule.pc));
        let reach = Reach::of(rule, frame);
        let caller_sp = self.evaluate(saved_sp, frame, None, reach).ok();

        // The frame may be entry code that has called its handler. A call whose trap was not seen
        // stores no trap frame, so a stored one may be stale. Where the rule recovers the stack pointer
        // of interrupted kernel code, the trap frame must agree.
        if let Some((HandlerEntry::CallFrom(caller, _), trap)) = self.traps.handled_at(frame.sp)
            && caller == function
            && (is_function || trap.mode == Mode::User || caller_sp.is_none_or(|sp| sp == trap.sp))
            && (is_function || saved_pc.is_none() || frame.is_calling)
        {
            return Some(trap);
        }

        // The frame may be a handler that entry code jumped to, or a function that the handler
        // tail-called. But it may also belong to a new task that reuses the stack. Only a tail call
        // still has the handler's return address, so that is compared. On x86 the old return
        // address stays on the stack either way, so there only the handler itself is trusted.
        let (HandlerEntry::JumpTo(handler, link), trap) = self.traps.handled_at(caller_sp?)? else {
            return None;
        };
        let returns_to = self.evaluate(saved_pc, frame, caller_sp, reach).ok();
        let has_link = returns_to.map(|it| self.code_address(it) == self.code_address(link));
        let is_same_trap = match function == handler {
            true => has_link != Some(false),
            false => has_link == Some(true) && link != 0 && self.arch.link.is_some(),
        };
        (is_function && is_same_trap).then_some(trap)
    }

    /// The first step of a walk that starts at a vector. `vector` is the vector's own frame, or
    /// `None` if no module holds its code.
    pub(super) fn before_trap(
        &mut self,
        vector: Option<&Frame>,
        trap: TrapFrame,
    ) -> Result<Frame, WalkEnd> {
        let frame = self.cross_to(trap);
        if let Some(vector) = vector {
            return self.arrive(vector, frame);
        }
        let pc = frame.instruction();
        let Location::Known(code) = self.locator.location(pc, self.machine) else {
            return Err(WalkEnd::TrapFromUnknownCode);
        };
        self.placement = Placement::of(code, pc);
        Ok(frame)
    }

    pub(super) fn cross_to(&mut self, trap: TrapFrame) -> Frame {
        self.user_trap = (trap.mode == Mode::User).then_some(trap);
        self.cross(Some(trap.mode), trap.root_register);
        Frame { extra: trap.extra, ..Frame::interrupted(trap.pc, trap.sp, trap.fp, trap.link) }
    }

    /// Switches the walk to the address space and the trap registers of the interrupted code.
    /// `mode` and `root` are that code's mode and page table register, where they are known.
    pub(super) fn cross(&mut self, mode: Option<Mode>, root: Option<u64>) {
        let (machine, handler_mode) = (self.machine, self.handler_mode.take());
        let Some(system) = &self.arch.system else { return };
        let read = |name: &str| machine.register(name);
        let current = machine.root_register(self.arch);
        // A trap into firmware leaves the kernel's own trap registers intact.
        if handler_mode == Some(Mode::Firmware) {
            let previous =
                || Some((system.vectors.as_ref()?.interrupted)(Mode::Firmware, &read)?.0);
            self.handler_mode = mode.or_else(previous).filter(|&mode| mode != Mode::Firmware);
        }
        // Firmware does not use the current page tables, but the code that it interrupted does.
        let other = root.filter(|&root| Some(root) != current).or(self.handler_mode.and(current));
        let other = other.filter(|&root| (system.tables)(root, &read).is_some());
        machine.space.set(match (other, machine.space.get()) {
            (Some(root), _) | (None, Space::Other(root)) => Space::Other(root),
            (None, _) => Space::WithUserPages,
        });
        self.stack.leave_page();
    }
}
