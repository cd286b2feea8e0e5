//! A *figure* is one number on which a limit can be set, such as the workload's instructions. Its
//! [`Key`] says what it measures, and its [`Figure`] has its value and its error.

use serde::Deserialize;

use super::memory::MemoryFigure;
use super::statistics::{Confidence, Scatter, deviation, mean};
use super::timed::TimedFigure;

/// Which of a function's costs is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cost {
    /// The function's machine code, with all that was inlined into it.
    #[default]
    Own,
    /// The function's source lines, wherever they were inlined.
    #[serde(rename = "self")]
    Itself,
    /// The function and all that it calls.
    Total,
}

/// What a figure measures.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// An event's total in a phase.
    Total { event: String, phase: String },
    /// One of a function's costs in a phase.
    Function { event: String, phase: String, name: String, cost: Cost },
    /// The instructions of a phase that only waited.
    Waiting { phase: String },
    /// A number that the guest counts or prints.
    Metric(String),
    /// A figure of the traced calls, locks, traps or task switches in a phase.
    Timed { figure: TimedFigure, phase: String },
    /// Bytes of memory. The subject is a phase, a task or a file, as the figure needs.
    Memory { figure: MemoryFigure, subject: String },
}

impl Key {
    /// The same figure for another event, if the figure is of an event.
    pub fn in_event(&self, other: &str) -> Self {
        let mut key = self.clone();
        if let Self::Total { event, .. } | Self::Function { event, .. } = &mut key {
            *event = other.into();
        }
        key
    }

    /// The same figure in another phase, if the figure is of a phase.
    pub fn in_phase(&self, other: &str) -> Self {
        let mut key = self.clone();
        match &mut key {
            Self::Total { phase, .. }
            | Self::Function { phase, .. }
            | Self::Waiting { phase }
            | Self::Timed { phase, .. } => *phase = other.into(),
            Self::Memory { figure, subject } if figure.is_of_phase() => *subject = other.into(),
            Self::Memory { .. } | Self::Metric(_) => {}
        }
        key
    }

    /// The figure's event, if it has one. A limit that names no event has an empty name, and so none.
    pub fn event(&self) -> Option<&str> {
        let (Self::Total { event, .. } | Self::Function { event, .. }) = self else { return None };
        (!event.is_empty()).then_some(event)
    }

    /// The figure's phase, if it has one. A limit that names no phase has an empty name, and so none.
    pub fn phase(&self) -> Option<&str> {
        let phase = match self {
            Self::Total { phase, .. }
            | Self::Function { phase, .. }
            | Self::Waiting { phase }
            | Self::Timed { phase, .. } => phase,
            Self::Memory { figure, subject } if figure.is_of_phase() => subject,
            Self::Memory { .. } | Self::Metric(_) => return None,
        };
        (!phase.is_empty()).then_some(phase)
    }

    pub fn memory(&self) -> Option<MemoryFigure> {
        if let Self::Memory { figure, .. } = self { Some(*figure) } else { None }
    }

    /// The key of the figure of memory that has this name.
    pub(super) fn of_memory(name: &str) -> Option<Self> {
        MemoryFigure::named(name)
            .map(|(figure, subject)| Self::Memory { figure, subject: subject.into() })
    }

    pub fn function(&self) -> Option<&str> {
        if let Self::Function { name, .. } = self { Some(name) } else { None }
    }

    /// The name in reports. The case's first event goes unnamed, so that a figure keeps its name
    /// when the case gains an event.
    pub fn name(&self, first_event: &str) -> String {
        let place = |event: &str, phase: &str| match event == first_event || event.is_empty() {
            true => phase.to_owned(),
            false => format!("{phase} ({event})"),
        };
        match self {
            Self::Total { event, phase } => place(event, phase),
            Self::Function { event, phase, name, .. } => {
                format!("{name} in {}", place(event, phase))
            }
            Self::Waiting { phase } => format!("waiting in {phase}"),
            Self::Metric(name) => format!("metric {name}"),
            Self::Timed { figure, phase } => format!("{figure} in {phase}"),
            Self::Memory { figure, subject } => figure.name(subject),
        }
    }
}

/// The values of one figure over the runs of a measurement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Series {
    /// Each run's value.
    Runs(Vec<u64>),
    /// A baseline stores only a summary of its runs.
    Summary { mean: u64, deviation: u64, runs: u32 },
}

impl Default for Series {
    fn default() -> Self {
        Self::Runs(Vec::new())
    }
}

impl From<u64> for Series {
    fn from(value: u64) -> Self {
        Self::Runs(vec![value])
    }
}

impl Series {
    pub fn values(&self) -> &[u64] {
        if let Self::Runs(values) = self { values } else { &[] }
    }

    pub fn mean(&self) -> u64 {
        if let Self::Summary { mean, .. } = *self { mean } else { mean(self.values()) }
    }

    pub fn deviation(&self) -> u64 {
        match self {
            Self::Runs(values) => deviation(values),
            Self::Summary { deviation, .. } => *deviation,
        }
    }

    /// Appends the next run's value, after a zero for each earlier run up to `length`.
    pub(super) fn push_at(&mut self, length: usize, value: u64) {
        if let Self::Runs(values) = self {
            values.resize(length.max(values.len()), 0);
            values.push(value);
        }
    }

    /// The mean, with the spread between runs as its only error.
    pub(super) fn figure(&self, confidence: Confidence) -> Figure {
        let runs = match self {
            Self::Runs(values) => values.len() as u32,
            Self::Summary { runs, .. } => *runs,
        };
        let scatter = Scatter { deviation: self.deviation(), runs };
        Figure { value: self.mean(), bound: 0, variance: 0.0, scatter, confidence }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub value: u64,
    /// The most by which late phase boundaries, or a baseline's omissions, can change the value.
    pub(super) bound: u64,
    /// The variance that sampling adds.
    pub(super) variance: f64,
    /// How the figure varies between runs.
    pub(super) scatter: Scatter,
    pub(super) confidence: Confidence,
}

impl Figure {
    pub(super) fn scaled(mut self, factor: f64) -> Self {
        for number in [&mut self.value, &mut self.bound, &mut self.scatter.deviation] {
            *number = scaled(*number, factor);
        }
        Self { variance: self.variance * factor * factor, ..self }
    }
}

/// Multiplies a number. A factor of 1 skips the round trip through `f64`, which could lose digits.
pub(super) fn scaled(number: u64, factor: f64) -> u64 {
    if factor == 1.0 { number } else { (number as f64 * factor).round() as u64 }
}
