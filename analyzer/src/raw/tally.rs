//! The samples of one event, with equal ones added up.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use qperf_format::arch::Mode;
use qperf_format::event::EventKind;
use qperf_format::recording::Sample;
use rustc_hash::FxBuildHasher;

use super::counts::PhasedCounts;
use super::timeline::{Amount, Tick, Timeline};
use crate::window::Phase;

/// A larger weight is an argument that is an address or a negative number, and would drown every
/// other call.
const MAX_ARGUMENT: u64 = 1 << 40;

/// All that a query can select samples by, apart from their stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the tasks.
    pub task: Option<u32>,
}

/// What is known of some samples besides their stacks and weights.
#[derive(Default)]
pub struct Facts {
    /// How many samples took each number of nanoseconds.
    pub costs: BTreeMap<u32, u64>,
    /// The host time of the first.
    pub first_micros: Option<u64>,
    /// How many had a weight that was not believed.
    pub overweight: u64,
}

impl Facts {
    pub fn merge(&mut self, other: &Self) {
        for (&nanos, count) in &other.costs {
            *self.costs.entry(nanos).or_default() += count;
        }
        self.first_micros = self.first_micros.into_iter().chain(other.first_micros).min();
        self.overweight += other.overweight;
    }
}

pub struct Tally {
    pub contexts: IndexMap<Context, Facts, FxBuildHasher>,
    /// The keys are the index of a context and of a stack.
    pub samples: IndexMap<(u32, u32), Amount, FxBuildHasher>,
    /// The keys are indexes into `samples`.
    pub timeline: Timeline<u32>,
    pub counts: Option<PhasedCounts>,
    max_weight: u64,
}

impl Tally {
    pub(super) fn new(kind: EventKind, max_ticks: usize, counts: Option<PhasedCounts>) -> Self {
        let (contexts, samples) = Default::default();
        let max_weight = if kind == EventKind::OffCpu { u64::MAX } else { MAX_ARGUMENT };
        Self { contexts, samples, timeline: Timeline::new(max_ticks), counts, max_weight }
    }

    /// `line` is the index of the console line that the sample follows.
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
        let (context, facts) = (entry.index() as u32, entry.or_default());
        *facts.costs.entry(sample.cost_nanos).or_default() += 1;
        facts.first_micros = Some(facts.first_micros.map_or(micros, |first| first.min(micros)));
        facts.overweight += u64::from(weight > self.max_weight);

        let amount =
            Amount { samples: 1, weight: if weight > self.max_weight { 0 } else { weight } };
        let entry = self.samples.entry((context, stack));
        self.timeline.push(Tick { micros, line, key: entry.index() as u32, amount });
        *entry.or_default() += amount;
    }
}
