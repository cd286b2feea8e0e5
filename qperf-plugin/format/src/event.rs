//! An event is a thing that a run samples, such as instructions or calls to one function.

use crate::bytes::{Decoder, Encoder, Malformed};
use crate::cache::Level;

pub const MAX_EVENTS: usize = 64;
pub const MAX_PERIOD: u64 = 1_000_000_000;

/// Every output shows its unit, and so says that these were not measured.
pub const MISSES: &str = "modelled misses";
pub const CYCLES: &str = "modelled cycles";
const UNITS: [&str; 8] =
    ["instructions", "nanoseconds", "accesses", "calls", "samples", "traps", MISSES, CYCLES];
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

/// How an event's samples come about, which decides what their figures can be trusted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Instructions,
    /// Host time.
    Wall,
    /// Accesses to devices.
    Mmio,
    /// Entries to a function.
    Call,
    /// Entries to a function, each weighed by one of its arguments.
    WeighedCall,
    /// Samples that another profiler or a later qperf took.
    Foreign,
    /// Time in which a task was switched out. It is stored as spans.
    OffCpu,
    /// Exceptions, interrupts and system calls.
    Trap,
    /// Misses in one level of the cache model.
    Miss(Level),
    /// Instructions and misses, each with its weight.
    Cycles,
}

impl EventKind {
    /// In the order of their numbers in a recording.
    const ALL: [Self; 13] = [
        Self::Instructions,
        Self::Wall,
        Self::Mmio,
        Self::Call,
        Self::WeighedCall,
        Self::Foreign,
        Self::OffCpu,
        Self::Trap,
        Self::Miss(Level::Instructions),
        Self::Miss(Level::Data),
        Self::Miss(Level::Last),
        Self::Miss(Level::Tlb),
        Self::Cycles,
    ];

    pub fn is_modelled(self) -> bool {
        matches!(self, Self::Miss(_) | Self::Cycles)
    }

    /// Whether its occurrences are rare enough that each is a sample, unless a period is given.
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Mmio | Self::Call | Self::WeighedCall | Self::OffCpu | Self::Trap)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventKind,
    /// Figures can be compared only between events of one name.
    pub name: String,
    /// What a sample's value counts, in the plural.
    pub unit: &'static str,
    /// Occurrences for each sample. For host time, nanoseconds.
    pub period: u64,
    /// Whether the recording has exact counts of it as well as samples.
    pub has_counts: bool,
}

impl Event {
    pub fn instructions(period: u64, has_counts: bool) -> Self {
        Self {
            has_counts,
            ..Self::new(EventKind::Instructions, "instructions", "instructions", period)
        }
    }

    pub fn wall(period_nanos: u64) -> Self {
        Self::new(EventKind::Wall, "wall", "nanoseconds", period_nanos)
    }

    pub fn mmio(period: u64) -> Self {
        Self::new(EventKind::Mmio, "mmio", "accesses", period)
    }

    pub fn off_cpu() -> Self {
        Self::new(EventKind::OffCpu, "off-cpu", "nanoseconds", 1)
    }

    pub fn trap(period: u64) -> Self {
        Self::new(EventKind::Trap, "trap", "traps", period)
    }

    pub fn miss(level: Level, period: u64, has_counts: bool) -> Self {
        Self { has_counts, ..Self::new(EventKind::Miss(level), level.event_name(), MISSES, period) }
    }

    pub fn cycles(period: u64, has_counts: bool) -> Self {
        Self { has_counts, ..Self::new(EventKind::Cycles, "cycles", CYCLES, period) }
    }

    /// `weight` is the index of the argument that each call weighs.
    pub fn call(function: &str, weight: Option<u8>, period: u64) -> Self {
        let Some(index) = weight else {
            return Self::new(EventKind::Call, &format!("call:{function}"), "calls", period);
        };
        let unit = ARGUMENT_UNITS.get(usize::from(index)).unwrap_or(&SOME_UNIT);
        Self::new(EventKind::WeighedCall, &format!("call:{function} by arg{index}"), unit, period)
    }

    /// Another profiler's samples.
    pub fn imported() -> Self {
        Self::new(EventKind::Foreign, "imported", "samples", 1)
    }

    /// Whether every occurrence is a sample, so that nothing is estimated.
    pub fn samples_everything(&self) -> bool {
        self.period == 1 && (self.kind.is_discrete() || matches!(self.kind, EventKind::Miss(_)))
    }

    fn new(kind: EventKind, name: &str, unit: &'static str, period: u64) -> Self {
        Self { kind, name: name.into(), unit, period, has_counts: false }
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
        let unit = UNITS.into_iter().chain(ARGUMENT_UNITS).find(|&known| known == unit);
        Ok(Self {
            kind: *kind,
            name,
            unit: unit.unwrap_or(SOME_UNIT),
            period: input.unsigned()?,
            has_counts: input.flag()?,
        })
    }
}
