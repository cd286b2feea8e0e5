//! Scales a phase's figures to another amount of bytes, calls or runs, so that two sides which handled
//! different amounts are compared for the same amount. The phase's work keeps its own amounts.

use std::borrow::Cow;

use itertools::chain;

use super::figure::{Series, scaled};
use super::measurement::{Measurement, PhaseFigures};
use crate::suite::Units;

impl Measurement {
    /// This side as if each phase and benchmark had handled the amount that it did in `other`.
    pub fn scaled_to(&self, other: &Self) -> Cow<'_, Self> {
        let mut this = Cow::Borrowed(self);
        for (index, event) in self.events.iter().enumerate() {
            let Some(counterpart) = other.events.iter().find(|it| it.name() == event.name()) else {
                continue;
            };
            for (name, phase) in &event.phases {
                let units = counterpart.phases.get(name).and_then(|it| it.units.as_ref());
                if phase.factor_to(units).is_some() {
                    this.to_mut().events[index]
                        .phases
                        .entry(name.clone())
                        .and_modify(|it| it.scale_to(units));
                }
            }
        }
        this
    }
}

impl PhaseFigures {
    pub(super) fn scale_to(&mut self, units: Option<&Units>) {
        let Some(factor) = self.factor_to(units) else { return };
        self.functions.values_mut().flatten().chain([&mut self.total]).for_each(|series| {
            match series {
                Series::Runs(values) => values.iter_mut().for_each(|it| *it = scaled(*it, factor)),
                Series::Summary { mean, deviation, .. } => {
                    [*mean, *deviation] = [*mean, *deviation].map(|it| scaled(it, factor))
                }
            }
        });
        self.scale_details(factor);
        // Rounding can move each figure by one.
        self.error = self.error.saturating_add(1);
        self.units = units.cloned();
    }

    /// Scales the stacks, the lines and the bounds.
    pub(super) fn scale_details(&mut self, factor: f64) {
        let lines = self.lines.values_mut().flatten().map(|line| &mut line.cost);
        let bounds = [&mut self.stack_floor, &mut self.error, &mut self.floor];
        for number in chain!(self.stacks.weights.values_mut(), lines, bounds) {
            *number = scaled(*number, factor);
        }
    }

    /// The factor for another amount of the same unit.
    fn factor_to(&self, units: Option<&Units>) -> Option<f64> {
        let (own, other) = self.units.as_ref().zip(units)?;
        (own.amount != other.amount && own.singular() == other.singular())
            .then(|| other.amount as f64 / own.amount.max(1) as f64)
    }
}
