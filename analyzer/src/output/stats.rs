//! Writes `resolve.stats.json` and the CSV of stack depths, which tell how good a view's samples are.

use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_format::recording::WalkEnd;
use serde::Serialize;

use crate::model::Naming;
use crate::query::{Agreement, SampleKey, View};
use crate::raw::SampleStats;
use crate::support::{json, percent};

#[derive(Serialize)]
struct Stats {
    version: u32,
    view: &'static str,
    unit: &'static str,
    period: u64,
    samples: u64,
    dropped_samples: Option<u64>,
    weight: u64,
    distinct_stacks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame_floor: Option<u64>,
    unresolved: Unresolved,
    walk_ends: BTreeMap<&'static str, Share>,
    depth: Option<Spread>,
    sample_cost_ns: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agreement: Option<Agreement>,
}

#[derive(Serialize)]
pub(super) struct Unresolved {
    pub no_elf: Share,
    pub no_symbol: Share,
}

#[derive(Serialize)]
pub(super) struct Share {
    samples: u64,
    pub percent: f64,
}

#[derive(Debug, PartialEq, Serialize)]
struct Spread {
    min: u32,
    median: u32,
    mean: f64,
    max: u32,
}

impl Spread {
    fn of(histogram: &BTreeMap<u32, u64>) -> Option<Self> {
        let count: u64 = histogram.values().sum();
        let sum: f64 =
            histogram.iter().map(|(&value, &count)| f64::from(value) * count as f64).sum();
        let mut seen = 0;
        let (&median, _) = histogram.iter().find(|&(_, here)| {
            seen += here;
            2 * seen >= count
        })?;
        let (&min, &max) = (histogram.keys().next()?, histogram.keys().next_back()?);
        Some(Self { min, median, mean: (sum * 10.0 / count as f64).round() / 10.0, max })
    }
}

impl View<'_> {
    /// Totals and quality, as `docs/numbers.md` defines them.
    pub fn stats_json(&self) -> String {
        let profile = self.profile;
        let mut stats = SampleStats::default();
        self.selection.phase_indexes().for_each(|phase| stats.merge(&profile.stats[phase]));
        let ending_in =
            |end| self.count_samples(|key| profile.stacks[key.stack as usize].end == end);
        json(&Stats {
            version: 1,
            view: self.selection.name(),
            unit: profile.unit(),
            period: profile.event().period,
            samples: self.sample_count(),
            dropped_samples: profile.raw().contents.summary.map(|it| it.dropped_samples),
            weight: self.weight_of_stacks(),
            distinct_stacks: self.stacks_named(|function| function.to_string()).weights.len(),
            frame_floor: Some(self.function_stacks().floor).filter(|&floor| floor > 0),
            unresolved: self.unresolved(),
            walk_ends: WalkEnd::ALL.map(|end| (end.name(), self.share(ending_in(end)))).into(),
            depth: Spread::of(&self.depths()),
            sample_cost_ns: Spread::of(&stats.costs),
            agreement: self.agreement(),
        })
    }

    /// A `depth,samples` table.
    pub fn depth_csv(&self) -> String {
        super::csv::table("depth,samples", self.depths())
    }

    pub(super) fn unresolved(&self) -> Unresolved {
        let naming = |key: &SampleKey| self.profile.leaf(key.stack).naming;
        let with = |all: &[Naming]| self.share(self.count_samples(|it| all.contains(&naming(it))));
        Unresolved {
            no_elf: with(&[Naming::NoElf]),
            no_symbol: with(&[Naming::NoSymbol, Naming::Disputed]),
        }
    }

    fn share(&self, samples: u64) -> Share {
        Share { samples, percent: percent(samples, self.sample_count()) }
    }

    fn depths(&self) -> BTreeMap<u32, u64> {
        let depth = |key: SampleKey| self.profile.frames(key.stack).count() as u32;
        let samples = self.samples.iter().map(|&(key, amount)| (depth(key), amount.samples));
        samples.into_grouping_map().sum().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_weighs_each_value_by_its_count() {
        let spread = Spread::of(&[(1, 1), (2, 3), (13, 1)].into());
        assert_eq!(spread, Some(Spread { min: 1, median: 2, mean: 4.0, max: 13 }));
        assert_eq!(Spread::of(&BTreeMap::new()), None);
    }
}
