//! Gives the stacks of `--memory` their bounds from symbols, where the kernel's own data gave none.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use qperf_format::code_map::Linkage;
use qperf_format::recording::StackUse;

use super::modules::Modules;
use crate::raw::RawProfile;

/// Code may leave this much of a stack's end unused, as for alignment or a first frame that it forges.
const LARGEST_GAP: u64 = 256;

/// The memory of each stack for which it is known, by the stack's id.
pub fn stack_bounds(raw: &RawProfile, modules: &Modules) -> BTreeMap<u64, Range<u64>> {
    let (stacks, mut bounds) = (&raw.contents.stacks, BTreeMap::<_, Range<u64>>::new());
    let unbounded = stacks.values().filter(|it| it.floor.is_none());
    let by_module =
        unbounded.into_group_map_by(|it| it.frames.iter().find_map(|frame| frame.0.module()));
    for module in modules.0.iter().filter(|it| it.id.is_some()) {
        let linked = module.binary.as_ref().filter(|it| it.linkage() != Linkage::Unlinked);
        let Some((binary, own)) = linked.zip(by_module.get(&module.id)) else { continue };
        let placements = raw.contents.placements.iter().filter(|it| Some(it.module) == module.id);
        // A stack of unknown size has still overflowed if it has reached a variable.
        for (end, placement) in
            binary.ends_of_variables().into_iter().cartesian_product(placements.clone())
        {
            let end = end.wrapping_add(placement.offset);
            let passed = |it: &&&StackUse| {
                it.frames.last().is_some_and(|it| it.1 < end)
                    && end.saturating_add(LARGEST_GAP) < it.top
            };
            for stack in own.iter().filter(passed) {
                let known = bounds.entry(stack.id).or_insert(end..stack.top);
                known.start = known.start.max(end);
            }
        }
        for (area, placement) in binary.stack_areas().into_iter().cartesian_product(placements) {
            let [start, end] = [area.start, area.end].map(|it| it.wrapping_add(placement.offset));
            let is_inside = |stack: &&StackUse| start < stack.top && stack.top <= end;
            let tops = Vec::from_iter(stacks.values().filter(is_inside).map(|it| it.top).sorted());
            let Some(size) = size_of_each(&(start..end), &tops) else { continue };
            for stack in own.iter().copied().filter(is_inside) {
                let floor = start + (stack.top - start - 1) / size * size;
                bounds.insert(stack.id, floor..floor + size);
            }
        }
    }
    bounds.extend(stacks.values().filter_map(|it| Some((it.id, it.floor?..it.top))));
    bounds
}

/// The size of the stacks that share an area, if they divide it evenly and each starts at its part's end.
fn size_of_each(area: &Range<u64>, sorted_tops: &[u64]) -> Option<u64> {
    let (length, distinct) =
        (area.end.checked_sub(area.start)?, sorted_tops.iter().dedup().count() as u64);
    (1..=distinct).filter(|count| length.is_multiple_of(*count)).map(|count| length / count).find(
        |&size| {
            let gap = |top: &u64| (area.end - top) % size;
            let parts =
                sorted_tops.iter().map(|top| (area.end - top) / size).dedup().count() as u64;
            parts * size == length
                && sorted_tops.iter().all(|top| gap(top) <= LARGEST_GAP.min(size / 4))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_area_is_divided_only_among_stacks_that_fill_it() {
        let size = |tops: &[u64]| size_of_each(&(0..4096), tops);
        assert_eq!(size(&[4080, 4096]), Some(4096));
        assert_eq!(size(&[2032, 4096]), Some(2048));
        assert_eq!([size(&[1024]), size(&[1024, 4096]), size(&[])], [None; 3]);
    }
}
