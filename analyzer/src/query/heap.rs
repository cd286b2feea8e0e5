//! Names the call paths of the heap's blocks, and decides whether the heap's figures can be trusted.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use qperf_format::memory::Memory;
use qperf_format::recording::{Blocks, PathId};
use rustc_hash::FxHashMap;

use super::profile::Profile;
use super::selection::Selection;
use super::stack_depths::innermost;
use crate::raw::{HeapScope, LiveBlocks, RawHeap, ScopeBlocks};
use crate::suite::BENCHMARK_PREFIX;
use crate::support::{grouped, printable};

/// A kernel may release a few blocks in ways that are not known, but no more than one in this many.
const ALLOCATIONS_PER_LOSS: u64 = 1000;
/// These crates stand between Rust code and its allocator, and their frames would hide who allocated.
const RUST_LIBRARY: [&str; 4] = ["alloc::", "core::", "hashbrown::", "__rustc::"];

/// The heap in one phase or benchmark.
pub struct HeapUse<'a> {
    pub scope: HeapScope,
    /// The name of the phase, or the benchmark's with its prefix.
    pub name: String,
    pub blocks: &'a ScopeBlocks,
}

/// The blocks that one stack has allocated.
pub struct Allocations {
    /// The functions down to the allocator's caller.
    pub stack: Vec<String>,
    pub count: u64,
    pub bytes: u64,
}

impl Allocations {
    /// The innermost functions, as in "… → open → new_file". Of the many layers of Rust's library above an
    /// allocator, only the one that the guest's own code called is given.
    fn path(&self, most: usize) -> String {
        let is_library = |name: &&String| {
            let name = name.trim_start_matches('<');
            RUST_LIBRARY.iter().any(|it| name.starts_with(it)) || name.contains(" as alloc::")
        };
        let layers = self.stack.iter().rev().take_while(is_library).count();
        innermost(&self.stack[..self.stack.len() - layers.saturating_sub(1)], most)
    }
}

impl Profile {
    /// The heap in each phase and benchmark. `with_whole` adds the whole run to the phases that it has.
    pub(crate) fn heap_uses(&self, with_whole: bool) -> Vec<HeapUse<'_>> {
        let Ok(Some(heap)) = self.checked_heap() else { return Vec::new() };
        let has_phases = self.phases() != [Selection::Whole];
        let named = heap.scopes.iter().filter_map(|(&scope, blocks)| {
            let name = match scope {
                HeapScope::Phase(phase) => has_phases.then(|| phase.name().into())?,
                HeapScope::Whole => {
                    (with_whole || !has_phases).then(|| Selection::Whole.name().into())?
                }
                HeapScope::Benchmark(index) => {
                    format!("{BENCHMARK_PREFIX}{}", self.raw().suite.name(index))
                }
            };
            Some(HeapUse { scope, name, blocks })
        });
        named.collect()
    }

    pub(crate) fn main_heap_use(&self) -> Option<HeapUse<'_>> {
        self.heap_uses(true).into_iter().find(|it| it.name == self.main_selection().name())
    }

    /// The blocks by stack, the most bytes first.
    pub(crate) fn allocations(&self, blocks: &LiveBlocks) -> Vec<Allocations> {
        let (mut sums, mut names) = (BTreeMap::<_, Blocks>::new(), FxHashMap::default());
        for (&path, &blocks) in &blocks.by_path {
            let stack = self
                .callers_of(path)
                .map(|it| names.entry(it).or_insert_with(|| self.name_of(it)).clone());
            *sums.entry(Vec::from_iter(stack)).or_default() += blocks;
        }
        let live = sums.into_iter().filter(|(_, it)| it.count > 0).map(
            |(mut stack, Blocks { count, bytes })| {
                stack.extend(stack.is_empty().then(|| "[unknown caller]".into()));
                Allocations {
                    stack,
                    count: count.unsigned_abs(),
                    bytes: bytes.max(0).unsigned_abs(),
                }
            },
        );
        live.sorted_by_key(|it| Reverse(it.bytes)).collect()
    }

    /// The number and the bytes of the blocks by their innermost callers, the most bytes first.
    pub(crate) fn allocation_sites(
        &self,
        blocks: &LiveBlocks,
        callers: usize,
    ) -> Vec<(String, [u64; 2])> {
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for it in self.allocations(blocks) {
            let sum = sums.entry(it.path(callers)).or_default();
            *sum = [sum[0].saturating_add(it.count), sum[1].saturating_add(it.bytes)];
        }
        sums.into_iter().sorted_by_key(|it| Reverse(it.1[1])).collect()
    }

    /// The heap if it was followed. The error says why its figures would be wrong.
    pub(crate) fn checked_heap(&self) -> Result<Option<&RawHeap>, String> {
        let (raw, heap) = (self.raw(), &self.raw().heap);
        let memory = self.settings().memory.as_ref().filter(|_| self.query.benchmark.is_none());
        let refuse = |cause: &str| {
            Err(format!(
                "there are no figures for the heap, as {cause}. To measure only stacks and the allocators that you name, give --allocator none"
            ))
        };
        match memory {
            Some(Memory { refusal: Some(cause), .. }) => return refuse(&printable(cause)),
            Some(memory) if !memory.allocators.is_empty() => {}
            _ => return Ok(None),
        }
        if heap.has_barren_allocator {
            return refuse(
                "a function of --allocator has returned 0 from every call; name one that returns its block",
            );
        }
        let counts = raw.samples.iter().find_map(|it| it.counts.as_ref());
        let has_edges = raw
            .benchmarks
            .iter()
            .flat_map(|it| &it.samples)
            .flat_map(|it| &it.counts)
            .all(|it| it.checked(true).is_ok());
        if !has_edges
            || counts.is_none_or(|it| it.checked(raw.is_whole()).is_err() || it.by_path.is_none())
        {
            return refuse("they need whole counts with their stacks");
        }
        let lost = heap.unreleased.values().copied().fold(0, u64::saturating_add);
        match heap.unreleased.iter().max_by_key(|it| it.1) {
            Some((&path, _)) if lost > heap.allocations / ALLOCATIONS_PER_LOSS => refuse(&format!(
                "{} of {} blocks were handed out again although no release was \
                 seen, most of them from {}; name the function that releases them with --allocator",
                grouped(lost),
                grouped(heap.allocations),
                self.callers_of(path)
                    .last()
                    .map_or("an unknown caller".into(), |it| self.name_of(it)),
            )),
            _ => Ok(Some(heap)),
        }
    }

    /// The model's functions that led to a call path, outermost first.
    fn callers_of(&self, path: PathId) -> impl Iterator<Item = u32> {
        let (paths, sites) = (&self.model.paths, &self.model.names.sites);
        let rows = paths.table.path(paths.of_path[path as usize].row).into_iter();
        rows.flat_map(|row| &sites[paths.table.frame(row) as usize].frames)
            .map(|frame| frame.function)
    }
}
