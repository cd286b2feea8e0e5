//! Places are what raw stacks are made of. Each distinct place, stack and task is stored once.

use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::Mode;
use qperf_format::recording::{STALLED, Sample, Task, WalkEnd};

use crate::support::{Table, intern};

/// The root of a stack that starts at a trap's handler.
pub const TRAP: &str = "[trap]";

pub type PlaceId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Known(Code),
    /// Code that no recorded module holds, with the privilege level at which it ran.
    Unknown(RunningAddress, Mode),
    /// Stands at the root of a stack that ends early, with a label that says why.
    Ending(&'static str),
    /// Stands on top of a stack and says what happened there, by the index of its text.
    Note(u32),
}

#[derive(PartialEq, Eq, Hash)]
pub struct RawStack {
    /// Root first.
    pub places: Box<[PlaceId]>,
    pub end: WalkEnd,
}

/// All events share these tables.
#[derive(Default)]
pub struct Places {
    pub all: Table<Place>,
    pub notes: Table<String>,
    pub stacks: Table<RawStack>,
    pub tasks: Table<Task>,
}

impl Places {
    pub(super) fn of_location(&mut self, location: Location, mode: Mode) -> PlaceId {
        self.id(place(location, mode))
    }

    /// The index of the sample's stack.
    pub fn stack(&mut self, sample: &Sample) -> u32 {
        // Whatever ran after a stall did not cause it.
        let walked = (sample.note != STALLED).then(|| {
            let frames = sample.stack.iter().rev().map(|&frame| place(frame, sample.mode));
            ending(sample.end).into_iter().chain(frames)
        });
        let note = (!sample.note.is_empty()).then(|| intern(&mut self.notes, &sample.note));
        let places = walked.into_iter().flatten().chain(note.map(Place::Note));
        let places = places.map(|place| self.id(place)).collect();
        self.stacks.insert_full(RawStack { places, end: sample.end }).0 as u32
    }

    pub fn note_on(&self, stack: u32) -> Option<&str> {
        let top = *self.stacks[stack as usize].places.last()?;
        let Place::Note(text) = self.all[top as usize] else { return None };
        Some(&self.notes[text as usize])
    }

    pub fn task(&mut self, task: &Task) -> u32 {
        intern(&mut self.tasks, task)
    }

    fn id(&mut self, place: Place) -> PlaceId {
        self.all.insert_full(place).0 as PlaceId
    }
}

fn place(location: Location, mode: Mode) -> Place {
    match location {
        Location::Known(code) => Place::Known(code),
        Location::Unknown(address) => Place::Unknown(address, mode),
    }
}

fn ending(end: WalkEnd) -> Option<Place> {
    Some(Place::Ending(match end {
        WalkEnd::Root | WalkEnd::NotWalked | WalkEnd::UnknownCode => return None,
        WalkEnd::TrapFromUnknownCode | WalkEnd::TrapStateLost => TRAP,
        WalkEnd::DepthLimit => "[truncated]",
        WalkEnd::NoRule | WalkEnd::BadStack | WalkEnd::BadReturnAddress => "[unknown caller]",
    }))
}
