//! Walks whole stacks, one step of [`Walk`] at a time, and keeps the caches that walks share.

use qperf_format::address::{Location, Placement, ReturnAddress, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::recording::WalkEnd;
use qperf_format::rule::Entry;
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

/// The function that calls a program has a smaller frame than this.
const LARGEST_LOADER_FRAME: u64 = 4096;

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
    /// The callers that the last walk found, innermost first.
    callers: Vec<Caller>,
}

impl Unwinder {
    pub fn new(arch: &'static Arch, callchain: Callchain, max_depth: u32) -> Self {
        let (stack, max_depth) = (StackReader::new(arch), max_depth as usize);
        let (rules, placements, user_trap, callers) = Default::default();
        Self { arch, callchain, max_depth, stack, rules, placements, user_trap, callers }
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
        if let Location::Known(code) = start.location {
            self.placements.push(Placement::of(code, start.pc));
            if self.callchain == Callchain::Leaf {
                return WalkEnd::NotWalked;
            }
        }
        let end = self.walk(start, None, self.max_depth - 1);
        frames.extend(self.callers.iter().map(|it| it.location));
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
        let is_flat = self.callchain == Callchain::Leaf;
        let end = self.walk(vector, Some(trap), if is_flat { 1 } else { self.max_depth });
        frames.extend(self.callers.iter().map(|it| it.location));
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
        self.placements.clear();
        let end = self.walk(start, trap, self.max_depth);
        (self.callers.clone(), end)
    }

    /// Finds up to `most` of the leaf's callers. With `trap`, the leaf is a vector, and the first of
    /// them is the interrupted frame.
    fn walk(
        &mut self,
        start: &WalkStart<impl Machine>,
        mut trap: Option<TrapFrame>,
        most: usize,
    ) -> WalkEnd {
        self.stack.forget();
        self.callers.clear();
        self.user_trap = None;
        let Self { arch, callchain, ref mut stack, ref mut rules, ref mut callers, .. } = *self;
        let WalkStart { pc, location: leaf, mode, machine, locator, traps, memory } = *start;
        // Firmware and programs run on top of other code whose frame pointer they may have kept.
        let passes_unknown_code = matches!(callchain, Callchain::Auto | Callchain::FramePointer)
            && matches!(mode, Mode::Kernel | Mode::Hypervisor | Mode::Unknown);
        let placement = match leaf {
            // The rules do not fit narrower code, such as the 32-bit start of an x86-64 kernel.
            Location::Known(code) if mode == Mode::Legacy => {
                let rule = locator.map(code.module).rule_at(code.address.0);
                let is_root = rule.is_some_and(|it| it.entry == Entry::Root);
                return if is_root { WalkEnd::Root } else { WalkEnd::NoRule };
            }
            Location::Known(code) => Some(Placement::of(code, pc)),
            Location::Unknown(_) if trap.is_none() && !passes_unknown_code => {
                return WalkEnd::UnknownCode;
            }
            Location::Unknown(_) => None,
        };
        // A walk from unknown code replaces this placement before it uses any of the module's rules.
        let Some(placement) = placement.or_else(|| locator.any_placement()) else {
            return WalkEnd::UnknownCode;
        };
        let machine = &InSpace { arch, machine, memory, space: Space::Running.into() };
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
            crossed: Vec::new(),
            unknown_caller: None,
            has_left_program: false,
            has_met_zero: false,
            has_reached_thread: false,
        };
        let Some(mut frame) = Frame::live(arch, pc, machine) else {
            return if leaf.module().is_some() { WalkEnd::BadStack } else { WalkEnd::UnknownCode };
        };
        let mut callers_in_program = None;
        let end = loop {
            let mut caller = match (trap.take(), leaf) {
                (Some(trap), _) => walk.before_trap(leaf.module().and(Some(&frame)), trap),
                (None, Location::Unknown(_)) if callers.is_empty() => {
                    walk.beneath_unknown_code(&frame).ok_or(WalkEnd::UnknownCode)
                }
                (None, _) => walk.caller(&frame),
            };
            if let Some(unknown) = walk.unknown_caller.take()
                && passes_unknown_code
                && walk.user_trap.is_none()
                && caller.is_err_and(|end| end == WalkEnd::BadReturnAddress)
                && locator.in_running_kernel(unknown.instruction()).is_none()
                && let Some(known) = walk.beneath_unknown_code(&unknown)
            {
                let pc = ReturnAddress(walk.code_address(unknown.pc)).call();
                callers.push(Caller {
                    location: Location::Unknown(pc),
                    is_calling: true,
                    sp: unknown.sp,
                });
                caller = Ok(known);
            }
            self.user_trap =
                self.user_trap.or(walk.user_trap.map(|trap| (callers.len() + 1, trap)));
            frame = match caller {
                Ok(caller) => caller,
                Err(end) => break end,
            };
            if walk.has_left_program {
                callers_in_program = callers_in_program.or(Some(callers.len()));
            }
            if self.placements.last() != Some(&walk.placement) {
                self.placements.push(walk.placement);
            }
            let location = walk.placement.location(frame.instruction());
            callers.push(Caller { location, is_calling: frame.is_calling, sp: frame.sp });
            if callers.len() > most {
                callers.truncate(most);
                return WalkEnd::DepthLimit;
            }
        };
        // A boot loader that starts a program for good leaves a return address, but its frames are
        // gone, or are on another stack.
        let is_left_behind = |loader: &[Caller]| match loader {
            _ if end != WalkEnd::Root => true,
            [first, second, ..] => first.sp.abs_diff(second.sp) > LARGEST_LOADER_FRAME,
            _ => walk.has_met_zero,
        };
        match callers_in_program {
            Some(count) if is_left_behind(&callers[count..]) => {
                callers.truncate(count);
                WalkEnd::Root
            }
            _ => end,
        }
    }
}
