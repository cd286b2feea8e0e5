//! Adds up the samples of one event. Samples with the same stack and [`Context`] are merged.

use std::collections::BTreeMap;

use qperf_format::event::EventKind;
use qperf_format::recording::Sample;

use super::context::Context;
use super::counts::PhasedCounts;
use super::timeline::{Amount, Tick, Timeline};
use crate::support::Map;

/// The largest argument that `--weight` accepts. A larger one is an address or negative, not a size.
const MAX_ARGUMENT: u64 = 1 << 40;

/// Statistics of a group of samples, apart from their stacks and weights.
#[derive(Default)]
pub struct SampleStats {
    /// A histogram of the nanoseconds that the plugin spent on a sample.
    pub costs: BTreeMap<u32, u64>,
    /// The host time of the first sample.
    pub first_micros: Option<u64>,
    /// How many samples weighed more than [`MAX_ARGUMENT`], and so count as weighing nothing.
    pub overweight: u64,
}

impl SampleStats {
    pub fn merge(&mut self, other: &Self) {
        for (&nanos, count) in &other.costs {
            *self.costs.entry(nanos).or_default() += count;
        }
        self.first_micros = self.first_micros.into_iter().chain(other.first_micros).min();
        self.overweight += other.overweight;
    }
}

pub struct EventSamples {
    pub contexts: Map<Context, SampleStats>,
    /// The keys are the index of a context and of a stack.
    pub samples: Map<(u32, u32), Amount>,
    /// The keys are indexes into `samples`.
    pub timeline: Timeline<u32>,
    pub counts: Option<PhasedCounts>,
    max_weight: u64,
}

impl EventSamples {
    pub(super) fn new(kind: EventKind, max_ticks: usize, counts: Option<PhasedCounts>) -> Self {
        let (contexts, samples) = Default::default();
        let max_weight = if kind == EventKind::OffCpu { u64::MAX } else { MAX_ARGUMENT };
        Self { contexts, samples, timeline: Timeline::new(max_ticks), counts, max_weight }
    }

    /// Adds a sample. `line` is the index of the console line that the sample follows.
    pub(super) fn add(
        &mut self,
        sample: &Sample,
        weight: u64,
        context: Context,
        stack: u32,
        line: u32,
    ) {
        let micros = sample.moment.micros;
        let entry = self.contexts.entry(context);
        let (context, stats) = (entry.index() as u32, entry.or_default());
        *stats.costs.entry(sample.cost_nanos).or_default() += 1;
        stats.first_micros = Some(stats.first_micros.map_or(micros, |first| first.min(micros)));
        let is_overweight = weight > self.max_weight;
        stats.overweight += u64::from(is_overweight);

        let amount = Amount { samples: 1, weight: if is_overweight { 0 } else { weight } };
        let entry = self.samples.entry((context, stack));
        self.timeline.push(Tick { micros, line, key: entry.index() as u32, amount });
        *entry.or_default() += amount;
    }
}
