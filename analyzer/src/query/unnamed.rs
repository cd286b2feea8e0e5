//! Where the code is that no file holds.

use std::collections::BTreeMap;
use std::ops::Range;

use super::view::View;
use crate::model::{Fate, Naming};
use crate::raw::Place;

/// Samples are counted by blocks of this many bytes, and neighbouring blocks make one range.
const BLOCK: u64 = 256;
const MOST_RANGES: usize = 5;

impl View<'_> {
    /// The ranges of running addresses with the most samples, each with that number.
    pub(crate) fn unnamed_ranges(&self) -> Vec<(Range<u64>, u64)> {
        let (model, query) = (&self.profile.model, &self.profile.query);
        let (places, tally) = (&model.raw.places, &model.raw.tallies[query.event]);
        let mut blocks = BTreeMap::<_, u64>::new();
        for (&(context, stack), amount) in &tally.samples {
            let Some((context, _)) = tally.contexts.get_index(context as usize) else { continue };
            let task = context.task.map(|task| &places.tasks[task as usize]);
            let is_shown = self.selection.includes(context.phase)
                && query.options.includes(context.cpu, task)
                && !matches!(model.fates[stack as usize], Fate::Ignored);
            if let Some(&leaf) = places.stacks[stack as usize].places.last().filter(|_| is_shown)
                && let Place::Unknown(address, _) = places.all[leaf as usize]
                && model.names.sites[model.names.site_of(leaf) as usize].naming == Naming::NoElf
            {
                *blocks.entry(address.0 / BLOCK * BLOCK).or_default() += amount.samples;
            }
        }
        let mut ranges = Vec::<(Range<u64>, u64)>::new();
        for (start, samples) in blocks {
            match ranges.last_mut().filter(|(range, _)| range.end == start) {
                Some((range, sum)) => {
                    (range.end, *sum) = (start.saturating_add(BLOCK), *sum + samples)
                }
                None => ranges.push((start..start.saturating_add(BLOCK), samples)),
            }
        }
        ranges.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
        ranges.truncate(MOST_RANGES);
        ranges
    }
}
