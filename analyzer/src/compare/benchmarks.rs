//! The benchmarks of a measurement and of a comparison. Each is stored like a phase, under a longer name.

use super::benchmark_table::{BenchmarkCell, Standing};
use super::comparison::{Comparison, EventChange};
use super::figure::Key;
use super::measurement::{EventFigures, Measurement, PhaseFigures, benchmark_of};
use super::phase::PhaseChange;
use crate::suite::{RUN_UNIT, Units};

impl EventFigures {
    /// The benchmarks in the order of their names.
    pub fn benchmarks(&self) -> impl Iterator<Item = (&str, &PhaseFigures)> + Clone {
        self.phases.iter().filter_map(|(phase, figures)| Some((benchmark_of(phase)?, figures)))
    }

    fn cell(&self, name: &str, figures: &PhaseFigures) -> BenchmarkCell {
        let units = figures.units.clone().unwrap_or(Units { amount: 1, unit: RUN_UNIT.into() });
        BenchmarkCell {
            name: name.into(),
            event: self.name().into(),
            unit: format!(
                "{} per {}",
                self.method.as_ref().map_or("units", |it| &it.unit),
                units.singular()
            ),
            base: None,
            new: Some(units.share_of(figures.total.mean())),
            percent: None,
            is_of_work: false,
            standing: Standing::Measured,
        }
    }
}

impl Key {
    pub fn benchmark(&self) -> Option<&str> {
        benchmark_of(self.phase()?)
    }
}

impl Measurement {
    pub fn benchmark_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.events[0].benchmarks().map(|(name, _)| name)
    }

    /// The amount by which a figure is divided, if its phase has one.
    pub fn units(&self, key: &Key) -> Option<&Units> {
        let is_cost = matches!(key, Key::Total { .. } | Key::Function { .. } | Key::Waiting { .. });
        self.events[0].phases.get(key.phase().filter(|_| is_cost)?)?.units.as_ref()
    }

    /// What a unit of each benchmark cost in each event, with nothing to compare it with.
    pub fn benchmark_cells(&self) -> Vec<BenchmarkCell> {
        self.events
            .iter()
            .flat_map(|event| event.benchmarks().map(|(name, it)| event.cell(name, it)))
            .collect()
    }

    /// The same for the main phase, which stands in the table for a case without benchmarks.
    pub fn main_cells(&self) -> Vec<BenchmarkCell> {
        self.events.iter().map(|event| event.cell(event.main_phase(), event.main())).collect()
    }
}

impl EventChange {
    /// The benchmarks whose cost surely changed, by the largest share first.
    pub fn changed_benchmarks(&self) -> Vec<&PhaseChange> {
        let mut changed =
            Vec::from_iter(self.benchmarks.values().filter(|it| it.judged().is_significant()));
        let size = |it: &PhaseChange| it.judged().percent().unwrap_or(f64::INFINITY);
        // A slowdown is what a reader looks for, so every gain comes after.
        changed.sort_by(|a, b| {
            (size(b) > 0.0).cmp(&(size(a) > 0.0)).then(size(b).abs().total_cmp(&size(a).abs()))
        });
        changed
    }
}

impl Comparison {
    /// A cell for each benchmark that either side has, in each event that both have.
    pub(super) fn benchmark_cells(
        &self,
        base: &Measurement,
        new: &Measurement,
    ) -> Vec<BenchmarkCell> {
        let compared = |cell: BenchmarkCell| {
            Some(match self.event(&cell.event)?.benchmarks.get(&cell.name) {
                Some(phase) => cell.compared(phase),
                None => BenchmarkCell { standing: Standing::New, ..cell },
            })
        };
        let is_gone = |cell: &BenchmarkCell| {
            self.event(&cell.event).is_some_and(|it| !it.benchmarks.contains_key(&cell.name))
        };
        let gone = base.benchmark_cells().into_iter().filter(is_gone);
        let gone = gone.map(|cell| BenchmarkCell {
            base: cell.new,
            new: None,
            standing: Standing::Gone,
            ..cell
        });
        new.benchmark_cells().into_iter().filter_map(compared).chain(gone).collect()
    }

    /// The cells of the new side's main phase, with their changes.
    pub fn main_cells(&self, new: &Measurement) -> Vec<BenchmarkCell> {
        let compared = |cell: BenchmarkCell| {
            Some(cell.clone().compared(self.event(&cell.event)?.phase(&cell.name)?))
        };
        new.main_cells().into_iter().filter_map(compared).collect()
    }
}

impl BenchmarkCell {
    fn compared(self, phase: &PhaseChange) -> Self {
        let (change, units) = (phase.judged(), phase.base.units.as_ref());
        let base = units.map_or(phase.total.base as f64, |it| it.share_of(phase.total.base));
        let [of_work, of_total] =
            [change, phase.total].map(|it| it.percent().map(|it| (it * 100.0).round()));
        Self {
            base: Some(base),
            is_of_work: of_work != of_total,
            percent: change.percent().filter(|_| change.is_significant()),
            ..self
        }
    }
}
