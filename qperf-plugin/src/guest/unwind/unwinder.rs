//! Walks whole stacks, one step of [`Walk`] at a time, and keeps the caches that walks share.

use qperf_format::address::{Location, ModuleId, Placement, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{Entry, Rule};
use qperf_format::settings::Callchain;

use super::frame::Frame;
use super::rules::RecentRules;
use super::stack::StackReader;
use super::walk::Walk;
use crate::guest::locate::Locator;
use crate::guest::machine::Machine;
use crate::guest::paging::PhysicalMemory;
use crate::guest::spaces::{InSpace, Space};
use crate::guest::traps::TrapFrames;
use crate::guest::vectors::TrapFrame;

/// A frame beneath the running one.
#[derive(Clone, Copy)]
pub struct Caller {
    pub location: Location,
    /// Whether the frame made a call. If not, a trap interrupted it.
    pub is_calling: bool,
    pub sp: u64,
}

/// The instruction at which a walk starts, and everything that the walk reads.
pub struct WalkStart<'a, M> {
    pub pc: RunningAddress,
    pub location: Location,
    pub mode: Mode,
    pub machine: &'a M,
    pub locator: &'a Locator,
    pub traps: &'a TrapFrames,
    pub memory: &'a PhysicalMemory,
}

/// Adds a frame unless the stack is full, and says whether it did.
fn push_within(max_depth: usize, frames: &mut Vec<Location>, frame: Location) -> bool {
    let has_room = frames.len() < max_depth;
    frames.extend(has_room.then_some(frame));
    has_room
}

pub struct Unwinder {
    arch: &'static Arch,
    callchain: Callchain,
    max_depth: usize,
    stack: StackReader,
    rules: RecentRules,
    /// Where each module in the last stack was loaded, leaf first.
    pub placements: Vec<Placement>,
    /// The number of frames before the last walk entered user code, and the trap frame that it
    /// crossed.
    user_trap: Option<(usize, TrapFrame)>,
}

impl Unwinder {
    pub fn new(arch: &'static Arch, callchain: Callchain, max_depth: u32) -> Self {
        let (stack, max_depth) = (StackReader::new(arch), max_depth as usize);
        let (rules, placements, user_trap) = Default::default();
        Self { arch, callchain, max_depth, stack, rules, placements, user_trap }
    }

    /// Replaces `frames` with the running stack, leaf first.
    pub fn stack(
        &mut self,
        start: &WalkStart<impl Machine>,
        frames: &mut Vec<Location>,
    ) -> WalkEnd {
        frames.clear();
        frames.push(start.location);
        self.placements.clear();
        let Location::Known(code) = start.location else { return WalkEnd::UnknownCode };
        self.placements.push(Placement::of(code, start.pc));
        if self.callchain == Callchain::Leaf {
            return WalkEnd::NotWalked;
        }
        // The rules do not fit narrower code, such as the 32-bit start of an x86-64 kernel.
        if start.mode == Mode::Legacy {
            return match start.locator.map(code.module).rule_at(code.address.0) {
                Some(Rule { entry: Entry::Root, .. }) => WalkEnd::Root,
                _ => WalkEnd::NoRule,
            };
        }
        let max_depth = self.max_depth;
        let end = self.walk(start, None, |_, location| push_within(max_depth, frames, location));
        self.restore_user_stack(start.traps, frames, end).unwrap_or(end)
    }

    /// Called at a vector. Replaces `frames` with the stack that the trap has interrupted.
    pub fn stack_before_trap(
        &mut self,
        vector: &WalkStart<impl Machine>,
        trap: TrapFrame,
        frames: &mut Vec<Location>,
    ) -> WalkEnd {
        frames.clear();
        self.placements.clear();
        let (max_depth, is_flat) = (self.max_depth, self.callchain == Callchain::Leaf);
        let visit = |_: &Frame, location| push_within(max_depth, frames, location) && !is_flat;
        let end = self.walk(vector, Some(trap), visit);
        if frames.is_empty() {
            frames.push(Location::Unknown(RunningAddress(trap.pc)));
            return WalkEnd::UnknownCode;
        }
        if is_flat { WalkEnd::NotWalked } else { end }
    }

    /// Replaces the user part of `frames` with the stack that was walked when the trap was taken,
    /// if the present walk got less far. That happens once `exit` or `exec` has freed the pages.
    fn restore_user_stack(
        &self,
        traps: &TrapFrames,
        frames: &mut Vec<Location>,
        end: WalkEnd,
    ) -> Option<WalkEnd> {
        let (depth, trap) = self.user_trap?;
        let kept = traps.user_stack(&trap)?;
        if end == WalkEnd::DepthLimit || end == WalkEnd::Root && !kept.starts_with(&frames[depth..])
        {
            return None;
        }
        frames.truncate(depth);
        frames.extend(kept);
        let is_too_deep = frames.len() > self.max_depth;
        frames.truncate(self.max_depth);
        Some(if is_too_deep { WalkEnd::DepthLimit } else { WalkEnd::Root })
    }

    /// The frames beneath the running one, innermost first. With `trap`, the running frame is a
    /// vector's.
    pub fn callers(
        &mut self,
        start: &WalkStart<impl Machine>,
        trap: Option<TrapFrame>,
    ) -> (Vec<Caller>, WalkEnd) {
        let (mut callers, max_depth) = (Vec::new(), self.max_depth);
        if start.mode == Mode::Legacy || start.location.module().is_none() && trap.is_none() {
            return (callers, self.stack(start, &mut Vec::new()));
        }
        self.placements.clear();
        let end = self.walk(start, trap, |&Frame { is_calling, sp, .. }, location| {
            callers.push(Caller { location, is_calling, sp });
            callers.len() < max_depth
        });
        (callers, end)
    }

    /// Visits the leaf's callers for as long as `visit` returns true. With `trap`, the leaf is a
    /// vector, and the first frame to visit is the interrupted one.
    fn walk(
        &mut self,
        start: &WalkStart<impl Machine>,
        mut trap: Option<TrapFrame>,
        mut visit: impl FnMut(&Frame, Location) -> bool,
    ) -> WalkEnd {
        self.stack.forget();
        let Self { arch, callchain, ref mut stack, ref mut rules, ref mut placements, .. } = *self;
        let WalkStart { pc, location: leaf, mode, machine, locator, traps, memory } = *start;
        let machine = &InSpace { arch, machine, memory, space: Space::Running.into() };
        let placement = match leaf {
            Location::Known(code) => Placement::of(code, pc),
            // `before_trap` replaces this placeholder before anything uses it.
            Location::Unknown(_) => Placement { module: ModuleId(0), offset: 0 },
        };
        let mut walk = Walk {
            arch,
            callchain,
            stack,
            rules,
            locator,
            traps,
            machine,
            placement,
            handler_mode: Some(mode),
            user_trap: None,
        };
        let Some(mut frame) = Frame::live(arch, pc, machine) else { return WalkEnd::BadStack };
        let mut depth = 0;
        self.user_trap = None;
        loop {
            let caller = match trap.take() {
                Some(trap) => walk.before_trap(leaf.module().and(Some(&frame)), trap),
                None => walk.caller(&frame),
            };
            depth += 1;
            self.user_trap = self.user_trap.or(walk.user_trap.map(|trap| (depth, trap)));
            frame = match caller {
                Ok(caller) => caller,
                Err(end) => return end,
            };
            if placements.last() != Some(&walk.placement) {
                placements.push(walk.placement);
            }
            if !visit(&frame, walk.placement.location(frame.instruction())) {
                return WalkEnd::DepthLimit;
            }
        }
    }
}
