//! Moves a shadow stack along one transfer of control: a call, a jump, a return, or a trap and its
//! return. Where the transfer fits none of those, the stack is walked afresh.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use qperf_format::address::Location;
use qperf_format::recording::{PathId, Transfer, WalkEnd};
use qperf_format::rule::{Entry, Rule, Value};

use super::counters::{CounterId, NO_COUNTER};
use super::heap::Request;
use super::parked::{Left, Parked};
use super::paths::{Entered, PathTree};
use super::segments::{Exit, Place, Segment, Segments, Shape, SymbolKind};
use super::shadow_stack::{Call, Frame, Position, ShadowStack, StackPointer, Trap, callers};
use super::target::{Interrupted, Target};
use crate::guest::{Caller, Guest};
use crate::sync::lock;

/// `alloca` moves the stack pointer by less than this.
const LARGEST_ALLOCATION: u64 = 64 << 10;

/// What all threads share.
pub struct Shared {
    pub guest: &'static Guest,
    pub segments: Segments,
    pub paths: Mutex<PathTree>,
    pub parked: Mutex<Parked>,
}

pub struct Follower<'a> {
    pub shared: &'a Shared,
    pub stack: &'a mut ShadowStack,
    /// The counter of the pending segment, if this vCPU has just run it.
    pub counter: CounterId,
    /// The stack pointer before the pending segment, if that is a trap's return which loads another.
    pub sp_before_return: Option<StackPointer>,
    /// Whether the same two segments always make this transfer, so that a link can stand for it.
    pub is_ordinary: bool,
    /// Whether the stack may now be another task's, and whether its task may have another name.
    pub has_switched: bool,
    pub may_be_renamed: bool,
    /// The stacks that are still to be parked.
    pub left: Vec<Left>,
    /// The stack pointer at the pending segment's call, and the call of an allocator that has returned.
    pub sp_at_call: u64,
    pub served: Option<Request>,
}

impl Follower<'_> {
    /// Moves the stack to the target. `has_left_handler` says that a trap has returned, on a processor
    /// that has no instruction for that.
    pub fn reach(&mut self, to: &Target, has_left_handler: bool) {
        let Some(Position { pending, place: last, .. }) = self.stack.position else {
            return self.walk_to(to);
        };
        let is_next = |from: &Segment| {
            to.place.is_some_and(|it| it.location == from.end && it.function == last.function)
        };
        match (pending, to.place) {
            _ if has_left_handler => self.return_from_trap(to),
            (Some(from), _) if from.shape.exit == Exit::TrapReturn && !is_next(from) => {
                self.return_from_trap(to)
            }
            (_, None) => {}
            // A conditional call or return that is not taken also comes here.
            (Some(from), Some(place)) if is_next(from) && place.function.is_some() => {
                self.is_ordinary &= from.shape.exit == Exit::Plain;
                self.stay(place);
            }
            (Some(from), Some(place)) => self.transfer(from, place, to),
            (None, Some(place)) if place.function == last.function => {
                self.is_ordinary = false;
                self.stay(place);
            }
            (None, Some(_)) => self.walk_to(to),
        }
    }

    /// Enters a trap's handler at `entry`, from the place that [`Self::reach`] has moved to.
    pub fn take_trap(
        &mut self,
        Interrupted { pc, sp, .. }: Interrupted,
        entry: Place,
        sp_before_load: Option<StackPointer>,
    ) {
        let position = self.position();
        // OpenSBI points the kernel's vector at the kernel's entry before it goes there.
        if self.is_entry_point(&entry) {
            return self.start_root(WalkEnd::Root, entry);
        }
        // A kernel may turn its MMU on by a fault whose vector is the very next instruction.
        if position
            .pending
            .is_some_and(|it| it.end == entry.location && it.shape.start.function == entry.function)
        {
            self.is_ordinary = false;
            return self.stay(entry);
        }
        self.stack.frames.push(Frame::Trap(Trap { position, sp, pc, sp_before_load }.into()));
        self.enter(Transfer::Trap, position.place, entry);
        self.is_ordinary = false;
    }

    /// Called after the pending segment has loaded the stack pointer.
    pub fn load_sp(&mut self, before: StackPointer, after: StackPointer) {
        let is_near = before.0.abs_diff(after.0) < LARGEST_ALLOCATION;
        let segment = self.position().pending.filter(|it| it.shape.may_allocate);
        match segment {
            Some(it) if is_near => _ = it.checks_left.fetch_sub(1, Relaxed),
            Some(it) => it.checks_left.store(i32::MAX, Relaxed),
            None => {}
        }
        let is_allocation = is_near && segment.is_some();
        match self.stack.frames.last_mut() {
            Some(Frame::Load { after: latest, .. }) => *latest = after,
            _ if is_allocation => {}
            _ => self.stack.frames.push(Frame::Load { before, after }),
        }
    }

    fn transfer(&mut self, from: &'static Segment, place: Place, to: &Target) {
        let Shape { exit, start, .. } = from.shape;
        let stays = place.function == start.function;
        if stays && (exit == Exit::Plain || place.function.is_none()) {
            return self.stay(place);
        } else if self.starts_program(exit, &place) {
            self.has_switched = true;
            return self.start_root(WalkEnd::Root, place);
        } else if self.switch_tasks(from, to) {
            return;
        }
        // Links out of code in no module would skip the calls and returns that only this function sees.
        self.is_ordinary &= start.function.is_some();
        let caller = self.stack.top().and_then(|(index, frame)| match frame {
            Frame::Call(call) => Some((index, *call)),
            _ => None,
        });
        match (exit, caller) {
            (Exit::Call, _) if !stays || self.may_be_called(&place) => {
                let (path, counter) = (self.position().path, self.counter);
                self.stack.frames.push(Frame::Call(Call {
                    path,
                    segment: from,
                    counter,
                    sp: self.sp_at_call,
                }));
                self.enter(Transfer::Call, from.call_site(), place);
            }
            (Exit::Return | Exit::Plain, Some((index, call))) if call.returns_to(&place) => {
                self.is_ordinary &= exit == Exit::Return && index + 1 == self.stack.frames.len();
                self.return_to(index, call.path, place);
            }
            (Exit::Plain, _) => self.jump(from, place, to),
            // A call within a function only finds its own address, or is part of a retpoline.
            _ if stays => {
                self.is_ordinary = false;
                self.stay(place);
            }
            _ => self.return_elsewhere(from, place, to),
        }
    }

    /// Follows a jump into another symbol.
    fn jump(&mut self, from: &Segment, place: Place, to: &Target) {
        let (path, is_outermost) = (self.position().path, self.stack.top().is_none());
        let earlier = lock(&self.shared.paths).in_same_frame(path, place.function);
        let is_in_known_code = place.function.and(from.shape.start.function).is_some();
        let is_root = || self.rule(&place).is_some_and(|rule| rule.entry == Entry::Root);
        let is_from_there = |(_, call): (usize, Call)| {
            is_in_known_code && call.segment.shape.start.function == place.function
        };
        match earlier {
            _ if is_outermost && (!is_in_known_code || place.starts_function() && is_root()) => {
                self.walk_to(to);
            }
            _ if place.kind == SymbolKind::Piece => self.stay(place),
            Some(path) if !place.starts_function() => self.go_to(path, place, None),
            // A jump into the middle of a caller is a `longjmp`.
            _ if !place.starts_function() && self.stack.calls().any(is_from_there) => {
                self.walk_to(to)
            }
            _ => {
                self.enter(Transfer::TailCall, from.call_site(), place);
                if !place.starts_function() {
                    self.go_to(self.position().path, place, None);
                }
            }
        }
    }

    /// Follows a return that does not lead to the innermost call.
    fn return_elsewhere(&mut self, from: &Segment, place: Place, to: &Target) {
        self.is_ordinary = false;
        let in_same_frame =
            lock(&self.shared.paths).in_same_frame(self.position().path, place.function);
        // A return that skips calls leads to an outer one. One that skips data stays in its caller.
        let skipping = self.stack.calls().find(|(_, call)| call.returns_to(&place));
        let innermost = self
            .stack
            .calls()
            .next()
            .filter(|it| it.1.segment.shape.start.function == place.function);
        match (self.stack.top(), skipping.or(innermost)) {
            // A return to the start of a function is a jump, as in a retpoline.
            (Some(_), _) if place.starts_function() || in_same_frame.is_some() => {
                self.jump(from, place, to)
            }
            (Some((_, Frame::Trap(trap))), _) if trap.sp.is_some() && trap.sp == to.sp() => {
                self.return_from_trap(to);
            }
            // Entry code that jumps to its handler gives it a return address in the exit code.
            (Some((_, Frame::Trap(_))), _) if self.is_exit_code(&place) => {
                self.jump(from, place, to)
            }
            (_, Some((index, call))) => self.return_to(index, call.path, place),
            (_, None) => self.walk_to(to),
        }
    }

    /// Replaces the stack by a walked one if the two differ.
    pub(super) fn confirm(&mut self, to: &Target) {
        let (place, walked, end) = to.walk();
        if !has_callers(&self.stack.frames, &walked, end) {
            self.has_switched = true;
            self.seed(place, &walked, end);
        }
    }

    /// Walks the stack. If the target is in an outer frame, as after a `longjmp`, that frame is kept
    /// with the tail calls that led to it. Otherwise the walked stack replaces the shadow stack.
    pub(super) fn walk_to(&mut self, to: &Target) {
        let (place, walked, end) = to.walk();
        let is_target = |&(index, call): &(usize, Call)| {
            call.segment.shape.start.function == place.function
                && !place.starts_function()
                && has_callers(&self.stack.frames[..index], &walked, end)
        };
        let outer = self.stack.calls().find(is_target);
        match outer {
            Some((index, call)) => self.return_to(index, call.path, place),
            None => self.seed(place, &walked, end),
        }
        (self.has_switched, self.is_ordinary) = (true, false);
    }

    /// Builds the stack from the callers of `place`, which come innermost first.
    fn seed(&mut self, place: Place, walked: &[Caller], end: WalkEnd) {
        let Shared { guest, segments, .. } = self.shared;
        self.stack.serial.take_if(|_| self.has_switched);
        let place_of = |caller: &Caller| Place::new(&guest.locator, caller.location, place.mode);
        self.start_root(end, walked.last().map_or(place, place_of));
        for (index, caller) in walked.iter().enumerate().rev() {
            let (site, callee) = (place_of(caller), walked[..index].last().map_or(place, place_of));
            let position = Position { entered_by: None, ..self.position() };
            let (frame, transfer) = if caller.is_calling {
                let segment = segments.of_shape(Shape::new(site, [1].into(), Exit::Call));
                (
                    Frame::Call(Call {
                        path: position.path,
                        segment,
                        counter: NO_COUNTER,
                        sp: caller.sp,
                    }),
                    Transfer::Call,
                )
            } else {
                let sp = Some((caller.sp, None));
                (
                    Frame::Trap(Trap { position, sp, pc: None, sp_before_load: None }.into()),
                    Transfer::Trap,
                )
            };
            self.stack.frames.push(frame);
            self.enter(transfer, site, callee);
        }
        if !place.starts_function() {
            self.go_to(self.position().path, place, None);
        }
        (self.stack.task, self.has_switched) = (None, true);
    }

    fn start_root(&mut self, end: WalkEnd, place: Place) {
        let path = lock(&self.shared.paths).root(end, place.function);
        self.stack.frames.clear();
        self.go_to(path, place, Some(path));
        self.is_ordinary = false;
    }

    fn enter(&mut self, transfer: Transfer, site: Place, to: Place) {
        let Entered { path, by } =
            lock(&self.shared.paths).enter(self.position().path, transfer, site, &to);
        self.go_to(path, to, Some(by));
    }

    /// Drops the frame with this index and those above it.
    pub(super) fn return_to(&mut self, index: usize, path: PathId, place: Place) {
        if let [Frame::Call(call), Frame::Allocation(request), ..] = &self.stack.frames[index..]
            && call.returns_to(&place)
        {
            self.served = Some(Request::clone(request));
        }
        self.may_be_renamed |=
            self.stack.frames.drain(index..).any(|it| matches!(it, Frame::Rename));
        self.go_to(path, place, None);
    }

    fn stay(&mut self, place: Place) {
        let Position { path, entered_by, .. } = self.position();
        self.go_to(path, place, entered_by);
    }

    fn go_to(&mut self, path: PathId, place: Place, entered_by: Option<PathId>) {
        self.stack.position = Some(Position { path, place, pending: None, entered_by });
    }

    fn position(&self) -> Position {
        self.stack.position.expect("a stack is walked before it is moved")
    }

    fn rule(&self, place: &Place) -> Option<&Rule> {
        self.shared.guest.locator.map(place.function?.module).rule_at(place.location.bits())
    }

    /// Whether the code here goes on to return from a trap.
    pub(super) fn is_exit_code(&self, place: &Place) -> bool {
        self.rule(place).is_some_and(|rule| rule.entry == Entry::Trap)
    }

    /// Whether a function starts here. A stripped file shows that only in its unwind rules.
    fn may_be_called(&self, place: &Place) -> bool {
        let arch = self.shared.guest.arch;
        let on_entry = Value::sum(arch.sp, if arch.link.is_some() { 0 } else { arch.word.into() });
        place.starts_function() || self.rule(place).is_some_and(|rule| rule.sp == Some(on_entry))
    }

    /// Whether this transfer enters a program for good: by a jump, or by a call on a new stack.
    fn starts_program(&self, exit: Exit, place: &Place) -> bool {
        let has_new_stack = || matches!(self.stack.frames.last(), Some(Frame::Load { before, after }) if before != after);
        self.is_entry_point(place) && (exit != Exit::Call || has_new_stack())
    }

    /// Whether a program starts here, so that code which jumps here is not its caller.
    fn is_entry_point(&self, place: &Place) -> bool {
        let Location::Known(code) = place.location else { return false };
        let entry = self.shared.guest.locator.map(code.module).entry_point.as_ref();
        entry.is_some_and(|it| it.function.start == code.address.0 && !it.is_called)
    }
}

/// Whether these frames have the callers that a walk found, as far as the walk went.
fn has_callers(frames: &[Frame], walked: &[Caller], end: WalkEnd) -> bool {
    let mut counted = callers(frames);
    let is_next = |caller: &Caller| {
        counted.next().is_some_and(|(site, transfer)| match transfer {
            Transfer::Trap => !caller.is_calling,
            _ => site.location == caller.location,
        })
    };
    walked.iter().all(is_next) && (end != WalkEnd::Root || counted.next().is_none())
}
