//! Follows one vCPU's stack pointer from stack to stack, for `--memory`.
//!
//! A push or an adjustment stays on its stack however far it goes, so an overflow is seen as one. A load
//! goes to the stack that holds the new value. If none does, the pointer is *loose* until something is
//! pushed, because entry code may use it as a scratch register.

use std::sync::Mutex;

use qperf_format::address::Code;
use qperf_format::arch::{ArchId, Mode};
use qperf_format::recording::{StackKind, StackUse, Task};

use super::contexts::Space;
use super::parked::Left;
use super::segments::Place;
use super::shadow_stack::Frame;
use super::sp_reads::{Cause, Save};
use super::stack_frames::{frames_between, interrupted_within, is_passing_through};
use super::stack_table::{StackId, StackTable};
use super::target::{Here, Interrupted};
use crate::guest::{Machine, cortex_m};
use crate::sync::lock;

/// No frame is this large, so a pointer that has moved so far has left its stack.
const LARGEST_FRAME: u64 = 16 << 20;
/// A handler of 32-bit Arm stores this much on a stack before it moves there.
const STORED_AHEAD: u64 = 16;
/// A processor pushes no more than this at a trap, and a kernel no more than this for a task's registers.
const LARGEST_TRAP_FRAME: u64 = 256;
const LARGEST_CONTEXT: u64 = 1024;
/// A kernel puts no more than this on a program's stack to deliver a signal.
const LARGEST_SIGNAL_FRAME: u64 = 16 << 10;
/// A stack of unknown size is taken to be smaller than this.
const LARGEST_STACK: u64 = 1 << 20;

#[derive(Clone, Copy)]
enum Footing {
    On(StackId),
    /// The highest value since the pointer was loaded.
    Loose(u64),
    /// A program runs whose start was not seen.
    Unmeasured,
}

pub struct StackWatch {
    footing: Footing,
    /// The part of the running stack inside which a read tells nothing new.
    lowest: u64,
    top: u64,
    last_sp: u64,
    /// The function that has loaded the pointer, until something is pushed. Code that sets a stack up may
    /// go on to compute the pointer's real value.
    loader: Option<Code>,
    /// Set if the last block has moved the pointer with its last instruction.
    pub owed: Option<Cause>,
    task: Option<Task>,
    /// The thread's instruction count at the last vote for the running stack's task.
    voted_at: u64,
}

impl Default for StackWatch {
    fn default() -> Self {
        let (last_sp, loader, owed, task, voted_at) = Default::default();
        Self {
            footing: Footing::Loose(0),
            lowest: 1,
            top: 0,
            last_sp,
            loader,
            owed,
            task,
            voted_at,
        }
    }
}

/// What the follower has just done.
pub struct Crossing<'a> {
    pub trap: Option<Interrupted>,
    pub has_left_trap: bool,
    /// The shadow stack that another has replaced.
    pub left: Option<&'a Left>,
    pub task: &'a Option<Task>,
}

/// One look at the stack pointer, with the shadow stack as it is at `here`.
pub struct Visit<'a> {
    watch: &'a mut StackWatch,
    table: std::sync::MutexGuard<'a, StackTable>,
    here: Here<'a>,
    frames: &'a [Frame],
    cpu: Option<u32>,
    /// The code whose stack pointer is looked at, which at a trap's entry is the interrupted code.
    place: Place,
    space: Space,
}

impl StackWatch {
    /// Notes a read in this function, and says whether the pointer is where its stack has been before.
    #[inline(always)]
    pub fn has_seen(&mut self, sp: u64, cause: Cause, function: Option<Code>) -> bool {
        match cause {
            Cause::Loaded => self.loader = function,
            Cause::Pushed => self.loader = None,
            _ => {}
        }
        self.last_sp = sp;
        self.is_inside(sp)
    }

    #[inline(always)]
    pub fn is_inside(&self, sp: u64) -> bool {
        (self.lowest..=self.top).contains(&sp)
    }

    pub fn visit<'a>(
        &'a mut self,
        table: &'a Mutex<StackTable>,
        here: Here<'a>,
        frames: &'a [Frame],
        cpu: Option<u32>,
    ) -> Visit<'a> {
        let mut visit = Visit {
            watch: self,
            table: lock(table),
            here,
            frames,
            cpu,
            place: here.place,
            space: None,
        };
        visit.space = visit.space_of(here.place);
        visit.vote();
        visit
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let stack = self.running().and_then(|id| self.table.get(id));
        (self.watch.lowest, self.watch.top) = stack.map_or((1, 0), |it| {
            (it.threshold(interrupted_within(self.frames, it.extent())), it.record.top)
        });
    }
}

impl Visit<'_> {
    pub fn moved(&mut self, sp: u64, cause: Cause) {
        let is_set_up = cause == Cause::Adjusted
            && self.watch.loader.is_some_and(|it| Some(it) == self.place.function);
        let is_near = |lowest: u64, highest: u64| {
            (lowest.saturating_sub(LARGEST_FRAME)..=highest).contains(&sp)
        };
        let is_on_stack = self.running().and_then(|id| self.table.get(id)).is_some_and(|stack| {
            let may_rise = stack.record.floor.is_none() && cause != Cause::Allocated;
            is_near(
                stack.lowest(),
                stack.record.top.saturating_add(if may_rise { LARGEST_CONTEXT } else { 0 }),
            )
        });
        match self.watch.footing {
            Footing::Unmeasured if self.place.mode == Mode::User => {}
            _ if cause == Cause::Loaded || is_set_up => self.load(sp, STORED_AHEAD),
            Footing::On(id) if is_on_stack => self.reach(id, sp),
            Footing::Loose(top) if is_near(top, top.saturating_add(LARGEST_FRAME)) => {
                self.watch.footing = Footing::Loose(top.max(sp));
                if cause != Cause::Popped && self.place.function.is_some() {
                    let id = self.add(top.max(sp));
                    self.enter(id, sp);
                }
            }
            _ => self.load(sp, STORED_AHEAD),
        }
    }

    /// Follows the pointer across a trap, a trap's return or a switch of tasks.
    pub fn cross(&mut self, Crossing { trap, has_left_trap, left, task }: Crossing) {
        self.watch.task =
            task.clone().filter(|it| !matches!(it, Task::AddressSpace(_) | Task::Nobody));
        let (own_sp, owed) = (self.here.sp().map(|it| it.0), self.watch.owed.take());
        let mut callers = self.frames.len();
        if let (Some(_), Some(Frame::Trap(frame))) = (trap, self.frames.last()) {
            (self.place, callers) = (frame.position.place, callers - 1);
        }
        self.space = self.space_of(self.place);
        let sp = trap.map_or(own_sp, |trap| Some(trap.sp?.0));
        if let Some(sp) = sp {
            let is_user = self.place.mode == Mode::User;
            if has_left_trap && (is_user || sp != self.watch.last_sp) {
                self.load(
                    sp,
                    if self.space.is_some() { LARGEST_SIGNAL_FRAME } else { STORED_AHEAD },
                );
            } else if owed.is_some() || trap.is_some() || left.is_some() || self.watch.last_sp == 0
            {
                let cause = owed.unwrap_or(Cause::Popped);
                self.watch.has_seen(sp, cause, self.place.function);
                self.moved(sp, cause);
            }
            if let Some(left) = left {
                self.claim(sp, left, callers <= 1 && self.place.starts_function());
            }
            if is_user && has_left_trap && self.running().is_none() {
                self.watch.footing = Footing::Unmeasured;
            }
            self.find_bounds(sp);
        }
        if let Some(own_sp) = own_sp {
            if trap.is_some() {
                self.enter_handler(sp, own_sp);
            }
            self.watch.last_sp = own_sp;
        }
    }

    /// Called after a Cortex-M's handler has stored a word, which may be one of a task's registers.
    pub fn stored(&mut self, address: u64, save: Save) {
        const LARGEST_SAVE: u64 = 128;
        let psp = self.here.read(|it| it.register("psp")).unwrap_or(0);
        if let Some(id) = self.table.holding(None, psp, 0)
            && (psp.saturating_sub(LARGEST_SAVE)..psp).contains(&address)
            // A single store may also be to a task's record, which can lie just below its stack.
            && (save == Save::Several || self.table.holding(None, address, 4) == Some(id))
        {
            self.reach(id, address);
        }
    }

    fn enter_handler(&mut self, interrupted: Option<u64>, sp: u64) {
        let arch = self.here.samplers.guest.arch;
        let pushed_to = match arch.stacks_exceptions {
            true => self.here.read(|it| it.register(cortex_m::exception_return(it)?.stack(it)?)),
            false => interrupted.filter(|it| it.wrapping_sub(sp) <= LARGEST_TRAP_FRAME).map(|_| sp),
        };
        if let Some(lowest) = pushed_to.filter(|&it| Some(it) != interrupted) {
            self.moved(lowest, Cause::Pushed);
        }
        // A trap from a program may lead to a stack that is its task's, but no other trap does.
        let is_shared = arch.stacks_exceptions || self.place.mode != Mode::User;
        (self.place, self.space) = (self.here.place, None);
        if pushed_to == Some(sp) {
            return;
        }
        self.load(sp, STORED_AHEAD);
        if let Some(stack) = self.running().and_then(|id| self.table.get(id))
            && is_shared
            && interrupted.is_some_and(|it| !stack.extent().contains(&it))
            && (stack.record.kind, stack.record.floor) == (StackKind::Task, None)
        {
            let record = stack.edit();
            (record.kind, record.task) = (StackKind::Interrupts, None);
        }
        // An x86 has pushed five words and perhaps an error code, from an aligned top.
        if let Footing::Loose(top) = &mut self.watch.footing
            && matches!(arch.id, ArchId::X86_64 | ArchId::I386)
        {
            let word = u64::from(arch.word);
            *top = (sp + 5 * word).next_multiple_of(2 * word);
        }
        self.watch.loader = None;
    }

    fn load(&mut self, sp: u64, slack: u64) {
        // A task that a kernel has forked starts below the top of its kernel stack.
        let is_from_program = matches!(self.frames.iter().rfind(|it| matches!(it, Frame::Trap(_))), Some(Frame::Trap(trap)) if matches!(trap.sp, Some((_, Some(_)))));
        let forked =
            is_from_program.then(|| self.table.below(self.space, sp, LARGEST_CONTEXT)).flatten();
        let is_open = |id: &StackId, table: &mut StackTable| {
            table
                .get(*id)
                .is_some_and(|it| it.record.kind == StackKind::Task && it.record.floor.is_none())
        };
        match self
            .table
            .holding(self.space, sp, slack)
            .or_else(|| forked.filter(|id| is_open(id, &mut self.table)))
        {
            Some(id) => self.enter(id, sp),
            None => self.watch.footing = Footing::Loose(sp),
        }
    }

    fn enter(&mut self, id: StackId, sp: u64) {
        self.watch.footing = Footing::On(id);
        if let Some(stack) = self.table.get(id)
            && stack.record.kind == StackKind::Other
            && self.frames.iter().any(|it| matches!(it, Frame::Trap(_)))
            && !self
                .frames
                .iter()
                .filter_map(Frame::site_and_sp)
                .any(|it| it.1.is_some_and(|sp| stack.extent().contains(&sp)))
        {
            stack.edit().kind = StackKind::Interrupts;
        }
        self.reach(id, sp);
    }

    /// Makes the running stack a task's, as a switch has led there. `is_at_start` says that the code
    /// is at a function's first instruction and has next to no callers.
    fn claim(&mut self, sp: u64, left: &Left, is_at_start: bool) {
        let running = self.running().and_then(|id| Some((id, &self.table.get(id)?.record)));
        let is_reused = |stack: &StackUse| {
            is_at_start
                && !left.has_resumed
                && self.space.is_none()
                && (stack.kind == StackKind::Task || stack.top - sp > LARGEST_CONTEXT)
        };
        // Boot code only changes its mode or sets up its stack if nothing could resume it.
        let is_boot = left.key.is_none() && !left.has_resumed;
        let id = match running {
            Some((_, stack))
                if is_boot
                    && stack.kind == StackKind::Other
                    && stack.top - sp <= LARGEST_CONTEXT =>
            {
                return;
            }
            None if is_boot && self.place.mode != Mode::User => return,
            // A kernel may wait for the next task in its handler.
            Some((_, stack)) if stack.kind == StackKind::Interrupts => return,
            Some((id, stack)) if !is_reused(stack) => id,
            _ if self.place.function.is_none() || left.has_resumed && self.space.is_some() => {
                return;
            }
            _ => {
                let callers = self.frames.iter().rev().filter_map(|it| it.site_and_sp()?.1);
                let higher = |top: u64, next: u64| {
                    if next.wrapping_sub(top) < LARGEST_STACK { next } else { top }
                };
                let loaded =
                    if let Footing::Loose(top) = self.watch.footing { higher(sp, top) } else { sp };
                self.add(callers.fold(loaded, higher))
            }
        };
        if let Some(stack) = self.table.get(id).filter(|it| it.record.kind != StackKind::Task) {
            stack.edit().kind = StackKind::Task;
        }
        self.enter(id, sp);
        self.vote();
    }

    fn add(&mut self, top: u64) -> StackId {
        self.table.add(self.space, StackUse { top, mode: self.place.mode, ..StackUse::default() })
    }

    /// Extends a stack to this pointer.
    fn reach(&mut self, id: StackId, sp: u64) {
        let Some(stack) = self.table.get(id) else { return };
        let top = stack.record.top;
        if sp > top {
            return self.table.raise_top(id, sp);
        }
        let interrupted = interrupted_within(self.frames, sp.saturating_add(1)..=top);
        let is_deepest = sp < stack.lowest();
        let is_record = sp < stack.threshold(interrupted)
            && (interrupted.is_some()
                || stack.record.kind != StackKind::Task
                || !is_passing_through(self.frames, sp..=top));
        let frames = |top| frames_between(self.frames, (self.here.place.location, sp), top);
        match interrupted.filter(|_| is_record) {
            Some(start) if stack.handler_bytes() < start - sp => {
                stack.edit().handler_frames = frames(start)
            }
            None if is_record => stack.edit().own_frames = frames(top),
            _ => {}
        }
        if is_deepest {
            stack.edit().cpu = self.cpu;
            self.table.deepen(id, frames(top));
            if self.running() == Some(id) {
                self.find_bounds(sp);
            }
        }
    }

    /// Asks the kernel's own data for the running stack's bounds, which also say whose stack it is.
    fn find_bounds(&mut self, sp: u64) -> Option<()> {
        let (Here { samplers, vcpu, point, .. }, mut id) = (self.here, self.running()?);
        let (stack, cpu) = (self.table.get(id)?, self.cpu?);
        if stack.space.is_some()
            || stack.record.floor.is_some() && stack.is_owned_by(&self.watch.task)
        {
            return None;
        }
        let (task, floor, size) =
            samplers.with(vcpu, |it| it.read_stack_bounds(point, vcpu, cpu))?;
        let (task, height) =
            (Some(task.in_any_address_space()), stack.record.top.checked_sub(floor + 1)?);
        let is_owner = stack.is_owned_by(&task);
        if size.is_none() {
            let is_its_own =
                is_owner && stack.record.kind == StackKind::Task && height < LARGEST_STACK;
            return is_its_own.then(|| stack.edit().floor = Some(floor));
        }
        let top = floor.checked_add(size.filter(|&size| height < size)?)?;
        if stack.record.floor.is_some() && !is_owner {
            id = self.add(top);
            self.watch.footing = Footing::On(id);
        }
        let record = self.table.get(id)?.edit();
        (record.kind, record.task, record.floor) = (StackKind::Task, task, Some(floor));
        self.table.raise_top(id, top);
        self.watch.task = self.table.get(id)?.record.task.clone();
        self.reach(id, sp);
        Some(())
    }

    fn vote(&mut self) {
        let Here { samplers, vcpu, .. } = self.here;
        let now = samplers.with(vcpu, |sampler| sampler.instructions_run());
        let instructions = now.saturating_sub(std::mem::replace(&mut self.watch.voted_at, now));
        let has_bounds =
            samplers.guest.tasks.as_ref().is_some_and(|it| !it.reading.stack_size.is_empty());
        let Some(stack) = self.running().and_then(|id| self.table.get(id)) else { return };
        // Where the kernel's data says whose stack this is, a vote can only rename that task.
        let is_open = !has_bounds || stack.space.is_some() || stack.is_owned_by(&self.watch.task);
        if is_open && stack.record.kind == StackKind::Task {
            stack.vote(&self.watch.task, instructions);
        }
    }

    fn running(&self) -> Option<StackId> {
        if let Footing::On(id) = self.watch.footing { Some(id) } else { None }
    }

    fn space_of(&self, place: Place) -> Space {
        let root = match self.frames.last() {
            _ if place.mode != Mode::User => None,
            Some(Frame::Trap(trap)) if self.here.place.mode != Mode::User => {
                trap.sp.and_then(|it| it.1)
            }
            _ => self.here.sp().and_then(|it| it.1),
        };
        root.map(|root| (root, self.watch.task.as_ref().and_then(Task::id)))
    }
}
