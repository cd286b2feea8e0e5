//! A [`Change`] is one figure in the base and in the new run, with the error of their difference.

use super::figure::Figure;
use super::statistics::{sampling_error, schedule_error};
use crate::support::grouped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub base: u64,
    pub new: u64,
    /// The largest difference that the measurement alone could make.
    pub error: u64,
    /// The part of `error` that comes from the spread between runs under different timings.
    pub schedule_error: u64,
}

impl Change {
    pub(super) fn new([base, new]: [u64; 2], measurement_error: u64, schedule_error: u64) -> Self {
        Self { base, new, error: measurement_error.saturating_add(schedule_error), schedule_error }
    }

    pub fn between(base: Figure, new: Figure) -> Self {
        let sampling = sampling_error(base.variance + new.variance);
        Self::new(
            [base.value, new.value],
            base.bound.saturating_add(new.bound).saturating_add(sampling),
            schedule_error([base.scatter, new.scatter], new.confidence),
        )
    }

    /// The part of the change that is beyond an error of this size, with its sign.
    pub fn beyond(self, error: u64) -> i128 {
        self.delta().signum() * (self.delta().abs() - i128::from(error)).max(0)
    }

    pub fn delta(self) -> i128 {
        i128::from(self.new) - i128::from(self.base)
    }

    /// The change as a percentage of the base, or `None` if the base is zero.
    pub fn percent(self) -> Option<f64> {
        (self.base > 0).then(|| self.delta() as f64 * 100.0 / self.base as f64)
    }

    pub fn size(self) -> u64 {
        self.new.abs_diff(self.base)
    }

    pub fn is_significant(self) -> bool {
        self.size() > self.error
    }

    /// The amount that `percent` of the base is.
    pub fn amount_for(self, percent: f64) -> f64 {
        self.base as f64 * percent / 100.0
    }

    /// The change in words, as in "+1,200 (+0.20%)".
    pub fn describe(self) -> String {
        let sign = if self.new < self.base { "-" } else { "+" };
        let amount = format!("{sign}{}", grouped(self.size()));
        match self.percent() {
            _ if self.new == self.base => "no change".into(),
            Some(percent) if percent.abs() < 0.1 => format!("{amount} ({percent:+.4}%)"),
            Some(percent) => format!("{amount} ({percent:+.2}%)"),
            None => amount,
        }
    }

    /// Like `describe`, but adds any error between schedules, and says if the change is within its
    /// error.
    pub fn describe_with_error(self) -> String {
        let is_doubtful = self.new != self.base && !self.is_significant();
        let (change, error) = (self.describe(), grouped(self.error));
        match (self.schedule_error > 0, is_doubtful) {
            (false, false) => change,
            (false, true) => format!("{change}, within sampling error"),
            (true, false) => format!("{change}, with an error of {error}"),
            (true, true) => format!("{change}, within the error of {error}"),
        }
    }
}
