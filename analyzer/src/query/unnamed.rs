//! Finds the hottest addresses outside every ELF, which tell a user what file is missing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::view::View;
use crate::model::Naming;
use crate::raw::Place;

/// Samples are counted by blocks of this many bytes, and neighbouring blocks make one range.
const BLOCK: u64 = 256;
const MOST_RANGES: usize = 5;

impl View<'_> {
    /// The ranges of running addresses with the most samples, each with its number of samples.
    pub(crate) fn unnamed_ranges(&self) -> Vec<(Range<u64>, u64)> {
        let (model, places) = (&self.profile.model, &self.profile.raw().places);
        let mut blocks = BTreeMap::<_, u64>::new();
        for (stack, amount) in self.profile.raw_samples(self.selection) {
            if let Some(&leaf) = places.stacks[stack as usize].places.last()
                && let Place::Unknown(address, _) = places.all[leaf as usize]
                && model.names.sites[model.names.site_of(leaf) as usize].naming == Naming::NoElf
            {
                *blocks.entry(address.0 / BLOCK * BLOCK).or_default() += amount.samples;
            }
        }
        let blocks = blocks.into_iter().map(|(at, sum)| (at..at.saturating_add(BLOCK), sum));
        let ranges = blocks.coalesce(|a, b| match a.0.end == b.0.start {
            true => Ok((a.0.start..b.0.end, a.1 + b.1)),
            false => Err((a, b)),
        });
        ranges.sorted_by_key(|&(_, samples)| Reverse(samples)).take(MOST_RANGES).collect()
    }
}
