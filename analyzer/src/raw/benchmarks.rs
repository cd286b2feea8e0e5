//! Adds up the samples and the exact counts of each benchmark, beside those of the whole run.

use qperf_format::event::Event;
use qperf_format::recording::{Counts, PathCounts, SplitPoint};

use super::counts::PhasedCounts;
use super::places::Places;
use super::samples::EventSamples;
use super::timeline::MAX_TICKS;
use crate::suite::Suite;
use crate::window::Phase;

/// The timeline of a benchmark holds at least this many ticks before it rounds their times.
const FEWEST_TICKS: usize = 1000;

/// One event's share of the suite.
pub struct EventBenchmarks {
    /// The samples and counts of each benchmark.
    pub samples: Vec<EventSamples>,
    /// What each of the suite's runs cost, before any option applies: counted, and sampled.
    pub counted_runs: Vec<u64>,
    pub sampled_runs: Vec<u64>,
    /// How many edges the counts have passed. Each run has two.
    passed: usize,
}

impl EventBenchmarks {
    pub(super) fn new(event: &Event, suite: &Suite) -> Self {
        let max_ticks = FEWEST_TICKS.max(MAX_TICKS / suite.benchmarks.len().max(1));
        let samples = |_| {
            EventSamples::new(event.kind, max_ticks, event.has_counts.then(PhasedCounts::undivided))
        };
        let zeros = vec![0; suite.runs.len()];
        // Nothing was counted before the guest's reset, so the plugin splits nothing there.
        let passed =
            suite.runs.first().is_some_and(|run| run.start.0 == SplitPoint::Console(0)).into();
        Self {
            samples: (0..suite.benchmarks.len()).map(samples).collect(),
            counted_runs: zeros.clone(),
            sampled_runs: zeros,
            passed,
        }
    }

    pub(super) fn add_counts(
        &mut self,
        counts: &Counts,
        suite: &Suite,
        phase: Phase,
        places: &mut Places,
    ) {
        if let Some((own, cost)) = self.running(suite, phase) {
            own.add(counts, places);
            *cost = counts.instructions.iter().map(|it| it.count).fold(*cost, u64::saturating_add);
        }
        while let Some(run) = suite.runs.get(self.passed / 2)
            && let (point, _) = [run.start, run.stop][self.passed % 2]
            && Some(point) == counts.until
        {
            let own = self.samples[run.benchmark].counts.iter_mut();
            own.for_each(|own| own.note_split(point, counts));
            self.passed += 1;
        }
    }

    pub(super) fn add_by_path(
        &mut self,
        counts: &PathCounts,
        suite: &Suite,
        phase: Phase,
        places: &mut Places,
    ) {
        if let Some((own, cost)) = self.running(suite, phase) {
            own.add_by_path(counts, places);
            let lengths = |code: u32| counts.code[code as usize].sizes.len() as u64;
            *cost = counts
                .costs
                .iter()
                .map(|it| it.count.saturating_mul(lengths(it.code)))
                .fold(*cost, u64::saturating_add);
        }
    }

    /// Called when the recording has been read. Counts that missed an edge belong to the wrong runs.
    pub(super) fn finish(&mut self, suite: &Suite) {
        for counts in self.samples.iter_mut().filter_map(|it| it.counts.as_mut()) {
            counts.has_missed_edge = self.passed < 2 * suite.runs.len();
            counts.merge(true);
        }
    }

    /// The counts of the benchmark that is running, and the cost of its run.
    fn running(&mut self, suite: &Suite, phase: Phase) -> Option<(&mut PhasedCounts, &mut u64)> {
        let index = (!self.passed.is_multiple_of(2)).then_some(self.passed / 2)?;
        let own = self.samples[suite.runs[index].benchmark].counts.as_mut()?;
        own.phase = phase;
        Some((own, &mut self.counted_runs[index]))
    }
}
