//! A figure is one number that a limit can hold. It has a key, a value, and the error that its
//! producer gave it.

use serde::Deserialize;

use super::statistics::{Confidence, Scatter, deviation, mean};
use super::timed::TimedFigure;

/// Which of a function's figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cost {
    #[default]
    Own,
    #[serde(rename = "self")]
    Itself,
    Total,
}

/// What a figure is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Total {
        event: String,
        phase: String,
    },
    Function {
        event: String,
        phase: String,
        name: String,
        cost: Cost,
    },
    /// A number that the guest counts or prints.
    Metric(String),
    Timed {
        figure: TimedFigure,
        phase: String,
    },
}

impl Key {
    /// The same figure in another phase.
    pub fn in_phase(&self, other: &str) -> Self {
        let mut key = self.clone();
        if let Self::Total { phase, .. }
        | Self::Function { phase, .. }
        | Self::Timed { phase, .. } = &mut key
        {
            *phase = other.into();
        }
        key
    }

    pub fn phase(&self) -> Option<&str> {
        match self {
            Self::Total { phase, .. } | Self::Function { phase, .. } => Some(phase),
            Self::Timed { phase, .. } => Some(phase),
            Self::Metric(_) => None,
        }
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
            Self::Metric(name) => format!("metric {name}"),
            Self::Timed { figure, phase } => format!("{figure} in {phase}"),
        }
    }
}

/// The values of one figure over the runs of a measurement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Series {
    Runs(Vec<u64>),
    /// A baseline keeps only this much of its runs.
    Summary {
        mean: u64,
        deviation: u64,
        runs: u32,
    },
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
        if let Self::Summary { deviation, .. } = *self {
            deviation
        } else {
            deviation(self.values())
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
    /// The most by which late cuts, or what a baseline left out, can have moved the value.
    pub(super) bound: u64,
    /// The variance that sampling adds.
    pub(super) variance: f64,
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

/// A factor of 1 keeps every digit, which a round trip through `f64` would not.
pub(super) fn scaled(number: u64, factor: f64) -> u64 {
    if factor == 1.0 { number } else { (number as f64 * factor).round() as u64 }
}
