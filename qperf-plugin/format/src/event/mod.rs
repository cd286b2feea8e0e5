//! An event is a thing that a run samples, such as instructions or calls to one function. This file
//! has the event as a recording stores it.

mod kind;
mod spec;

pub use kind::EventKind;
pub use spec::{EventSpec, MAX_FREQUENCY, MAX_PERIOD, argument_index};

use crate::bytes::{Decoder, Encoder, Malformed};

pub const MAX_EVENTS: usize = 64;

const ARGUMENT_UNITS: [&str; 8] = [
    "arg0 units",
    "arg1 units",
    "arg2 units",
    "arg3 units",
    "arg4 units",
    "arg5 units",
    "arg6 units",
    "arg7 units",
];
/// Stands in for a unit that this release does not know.
const SOME_UNIT: &str = "units";

/// An index into a recording's events.
pub type EventId = u8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventKind,
    /// Figures can be compared only between events of one name.
    pub name: String,
    /// What a sample's value counts, in the plural.
    pub unit: &'static str,
    /// Occurrences for each sample. For host time, nanoseconds.
    pub period: u64,
    /// Whether the recording has exact counts of the event as well as samples.
    pub has_counts: bool,
}

impl Event {
    /// An event of any kind but a call, with samples only.
    pub fn new(kind: EventKind, period: u64) -> Self {
        Self { kind, name: kind.name().into(), unit: kind.unit(), period, has_counts: false }
    }

    pub fn instructions(period: u64, has_counts: bool) -> Self {
        Self { has_counts, ..Self::new(EventKind::Instructions, period) }
    }

    /// The event `call:FN`. `weight` is the index of the argument that gives each call's weight.
    pub fn call(function: &str, weight: Option<u8>, period: u64) -> Self {
        let spec = EventSpec { weight, ..EventSpec::new(EventKind::Call, Some(function.into())) };
        let call = Self { name: spec.name(), ..Self::new(EventKind::Call, period) };
        let Some(index) = weight else { return call };
        let unit = ARGUMENT_UNITS.get(usize::from(index)).unwrap_or(&SOME_UNIT);
        Self { kind: EventKind::WeighedCall, unit, ..call }
    }

    /// Whether every occurrence is a sample, so that nothing is estimated.
    pub fn samples_everything(&self) -> bool {
        self.period == 1 && (self.kind.is_discrete() || matches!(self.kind, EventKind::Miss(_)))
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.extensible(|out| {
            let number = EventKind::ALL.iter().position(|&kind| kind == self.kind);
            out.unsigned(number.expect("every kind is listed") as u64);
            out.bytes(&self.name);
            out.bytes(self.unit);
            out.unsigned(self.period);
            out.unsigned(self.has_counts);
        });
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let input = &mut input.extensible()?;
        let kind = EventKind::ALL.get(input.unsigned::<usize>()?).unwrap_or(&EventKind::Foreign);
        let (name, unit) = (input.text()?, input.text()?);
        let mut known_units = EventKind::ALL.map(EventKind::unit).into_iter().chain(ARGUMENT_UNITS);
        Ok(Self {
            kind: *kind,
            name,
            unit: known_units.find(|&known| known == unit).unwrap_or(SOME_UNIT),
            period: input.unsigned()?,
            has_counts: input.flag()?,
        })
    }
}
