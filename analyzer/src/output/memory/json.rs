//! Writes sizes, stacks and the heap into `report.json`.

use serde::Serialize;

use crate::query::{Profile, StackDepth};
use crate::raw::LiveBlocks;

#[derive(Serialize)]
pub struct Memory<'a> {
    sizes: Vec<FileSize<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stacks: Vec<StackDepth>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    heap: Vec<Heap>,
}

#[derive(Serialize)]
struct FileSize<'a> {
    name: &'a str,
    flash: u64,
    ram: u64,
}

#[derive(Serialize)]
struct Heap {
    phase: String,
    peak: Blocks,
    end: Blocks,
    leaks: Blocks,
}

#[derive(Serialize)]
struct Blocks {
    allocations: i64,
    bytes: i64,
}

impl<'a> Memory<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let sizes = profile.sized_images().map(|(image, it)| FileSize {
            name: &image.name,
            flash: it.flash,
            ram: it.ram,
        });
        let total = |it: &LiveBlocks| Blocks { allocations: it.total.count, bytes: it.total.bytes };
        let heap = profile.heap_uses(false).into_iter().map(|it| Heap {
            phase: it.name,
            peak: total(&it.blocks.peak),
            end: total(&it.blocks.end),
            leaks: total(&it.blocks.left),
        });
        Self { sizes: sizes.collect(), stacks: profile.stack_depths(), heap: heap.collect() }
    }
}
