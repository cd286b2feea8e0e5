//! Starts walks, and keeps what they share.

use qperf_format::address::{Code, Location, ModuleId, Placement, RunningAddress};
use qperf_format::arch::{Arch, Mode};
use qperf_format::recording::WalkEnd;
use qperf_format::rule::{Entry, Rule};
use qperf_format::settings::Callchain;

use super::frame::Frame;
use super::rules::RecentRules;
use super::stack::StackReader;
use super::walk::Walk;
use crate::guest::entrances::Interrupted;
use crate::guest::locate::Locator;
use crate::guest::machine::Machine;
use crate::guest::paging::PhysicalMemory;
use crate::guest::spaces::{InSpace, Space};
use crate::guest::traps::TrapFrames;

/// A call that has not returned yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The caller's stack pointer, or a lower bound where frame pointers give no more.
    pub sp: u64,
    pub returns_to: Location,
}

/// What a walk goes by, apart from the vCPU.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub locator: &'a Locator,
    pub traps: &'a TrapFrames,
    pub memory: &'a PhysicalMemory,
}

/// Where a walk starts.
#[derive(Clone, Copy)]
struct Start {
    pc: RunningAddress,
    /// `None` in code that no module holds.
    placement: Option<Placement>,
    /// Set at a vector: what its trap has just interrupted.
    interrupted: Option<Interrupted>,
}

impl Start {
    fn in_code(pc: RunningAddress, code: Code) -> Self {
        Self { pc, placement: Some(Placement::of(code, pc)), interrupted: None }
    }
}

pub struct Unwinder {
    arch: &'static Arch,
    callchain: Callchain,
    max_depth: usize,
    stack: StackReader,
    rules: RecentRules,
    /// Those that the last stack was walked through, leaf first.
    placements: Vec<Placement>,
    /// The noted state of the program that it came to, after this many frames.
    program: Option<(usize, Interrupted)>,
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
            program: None,
        }
    }

    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// Replaces `frames` with the stack of the code at `pc`, leaf first.
    pub fn stack(
        &mut self,
        sources: Sources,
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
            // The rules are for wider code.
            Location::Known(code) if mode == Mode::Legacy => {
                match sources.locator.map(code.module).rule_at(code.address.0) {
                    Some(Rule { entry: Entry::Root, .. }) => WalkEnd::Root,
                    _ => WalkEnd::NoRule,
                }
            }
            Location::Known(code) => {
                let (max_depth, start) = (self.max_depth, Start::in_code(pc, code));
                let end = self.walk(sources, machine, mode, start, |_, location| {
                    let has_room = frames.len() < max_depth;
                    frames.extend(has_room.then_some(location));
                    has_room
                });
                self.restore_program(sources.traps, frames, end).unwrap_or(end)
            }
        }
    }

    /// Called at a vector. Replaces `frames` with the stack that its trap has interrupted.
    pub fn stack_before_trap(
        &mut self,
        sources: Sources,
        machine: &impl Machine,
        mode: Mode,
        (pc, vector): (RunningAddress, Location),
        state: Interrupted,
        frames: &mut Vec<Location>,
    ) -> WalkEnd {
        frames.clear();
        self.placements.clear();
        let placement = match vector {
            Location::Known(code) => Some(Placement::of(code, pc)),
            Location::Unknown(_) => None,
        };
        let (max_depth, is_flat) = (self.max_depth, self.callchain == Callchain::Leaf);
        let start = Start { pc, placement, interrupted: Some(state) };
        let end = self.walk(sources, machine, mode, start, |_, location| {
            let has_room = frames.len() < max_depth;
            frames.extend(has_room.then_some(location));
            has_room && !is_flat
        });
        if frames.is_empty() {
            frames.push(Location::Unknown(RunningAddress(state.pc)));
            return WalkEnd::UnknownCode;
        }
        if is_flat { WalkEnd::NotWalked } else { end }
    }

    /// Where the walk got less far in a program than one did when the trap was taken, its pages are
    /// gone. Then this puts the earlier frames in their place.
    fn restore_program(
        &self,
        traps: &TrapFrames,
        frames: &mut Vec<Location>,
        end: WalkEnd,
    ) -> Option<WalkEnd> {
        let (depth, state) = self.program.filter(|_| end != WalkEnd::DepthLimit)?;
        let kept = traps.kept_stack(&state)?;
        (end != WalkEnd::Root || kept.starts_with(&frames[depth..])).then_some(())?;
        frames.truncate(depth);
        frames.extend(kept);
        let is_cut = frames.len() > self.max_depth;
        frames.truncate(self.max_depth);
        Some(if is_cut { WalkEnd::DepthLimit } else { WalkEnd::Root })
    }

    /// The outermost of the calls that led to the code at `pc` for which `is_wanted` holds. Code
    /// that a trap interrupted did not lead to the handler, so the search ends there.
    pub fn outermost_call(
        &mut self,
        sources: Sources,
        machine: &impl Machine,
        mode: Mode,
        (pc, leaf): (RunningAddress, Code),
        is_wanted: impl Fn(Code) -> bool,
    ) -> Option<Call> {
        // The rules are for wider code.
        if mode == Mode::Legacy {
            return None;
        }
        self.placements.clear();
        let (mut found, mut room) = (None, self.max_depth);
        self.walk(sources, machine, mode, Start::in_code(pc, leaf), |frame, location| {
            if frame.is_calling() && matches!(location, Location::Known(code) if is_wanted(code)) {
                found = Some(Call { sp: frame.sp, returns_to: location.plus(1) });
            }
            room -= 1;
            frame.is_calling() && room > 0
        });
        found
    }

    /// Visits the callers of the code at the start, for as long as `visit` returns true.
    fn walk(
        &mut self,
        sources: Sources,
        machine: &impl Machine,
        mode: Mode,
        Start { pc, placement: known, mut interrupted }: Start,
        mut visit: impl FnMut(&Frame, Location) -> bool,
    ) -> WalkEnd {
        self.stack.forget();
        let Self { arch, callchain, ref mut stack, ref mut rules, ref mut placements, .. } = *self;
        let Sources { locator, traps, memory } = sources;
        let machine = &InSpace { arch, machine, memory, space: Space::Running.into() };
        let (handler, program) = (Some(mode), None);
        // A walk from unknown code replaces this before it uses it.
        let placement = known.unwrap_or(Placement { module: ModuleId(0), offset: 0 });
        let mut walk = Walk {
            arch,
            callchain,
            stack,
            rules,
            locator,
            traps,
            machine,
            placement,
            handler,
            program,
        };
        let Some(mut frame) = Frame::live(arch, pc, machine) else { return WalkEnd::BadStack };
        let mut depth = 0;
        self.program = None;
        loop {
            let caller = match interrupted.take() {
                Some(state) => walk.before_trap(known.and(Some(&frame)), state),
                None => walk.caller(&frame),
            };
            depth += 1;
            self.program = self.program.or(walk.program.map(|state| (depth, state)));
            frame = match caller {
                Ok(caller) => caller,
                Err(end) => return end,
            };
            if placements.last() != Some(&walk.placement) {
                placements.push(walk.placement);
            }
            if !visit(&frame, walk.placement.location(frame.at.instruction())) {
                return WalkEnd::DepthLimit;
            }
        }
    }
}
