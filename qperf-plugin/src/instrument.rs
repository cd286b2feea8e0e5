//! Decides what to attach to each block as QEMU translates it.

use qperf_format::recording::Location;
use qperf_format::settings::Event;

use crate::events::{calls, instructions, mmio, wall};
use crate::hooks;
use crate::marks::WatchedEntry;
use crate::profiler::Profiler;
use crate::qemu::Block;

pub fn block(profiler: &'static Profiler, block: &Block) {
    if block.len() == 0 {
        return;
    }
    hooks::instrument(profiler, block);
    let watches = profiler.settings.watches.iter().map(|watch| (watch.module, watch.address));
    let watched = find(profiler, block, watches);
    for &(index, watch) in &watched {
        block.instruction(index).call(WatchedEntry { profiler, watch });
    }
    match &profiler.settings.event {
        Event::Instructions => {
            // A function can be entered by falling into it, so the clock stops at each watch.
            let mut start = 0;
            for end in watched.iter().map(|&(index, _)| index).chain([block.len()]) {
                if end > start {
                    instructions::instrument(profiler, block, start..end);
                    start = end;
                }
            }
        }
        Event::Wall => wall::instrument(profiler, block),
        Event::Mmio => mmio::instrument(profiler, block),
        Event::Call { entries, weight, .. } => calls::instrument(profiler, block, entries, *weight),
        Event::Imported => {}
    }
}

/// The index of each instruction that is at one of these modules' addresses, with that one's index.
pub fn find(
    profiler: &Profiler,
    block: &Block,
    wanted: impl Iterator<Item = (u8, u64)> + Clone,
) -> Vec<(usize, usize)> {
    let distance =
        |index| block.instruction(index).address().wrapping_sub(block.instruction(0).address());
    // Code keeps its place within a page wherever it is mapped, which rules out most blocks.
    let may_hold_one = wanted.clone().any(|(module, address)| {
        profiler.locator.offsets(module).into_iter().any(|offset| {
            let from_start =
                address.wrapping_add(offset).wrapping_sub(block.instruction(0).address());
            from_start % profiler.settings.arch.page_size <= distance(block.len() - 1)
        })
    });
    if !may_hold_one {
        return Vec::new();
    }
    let first = profiler.at_translation(block, |machine| {
        profiler.locator.location(block.instruction(0).address(), machine)
    });
    let mut found = Vec::new();
    for index in 0..block.len() {
        let here = Location { address: first.address.wrapping_add(distance(index)), ..first };
        let hits = wanted
            .clone()
            .enumerate()
            .filter(|&(_, (module, address))| Location { module: Some(module), address } == here);
        found.extend(hits.map(|(which, _)| (index, which)));
    }
    found
}
