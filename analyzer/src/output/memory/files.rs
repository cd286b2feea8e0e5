//! Writes `stack-usage.csv`, `heap.csv`, `leaks.csv` and the heap's flame graphs.

use inferno::flamegraph::Options;
use inferno::flamegraph::color::PaletteMap;
use itertools::Itertools;

use crate::output::csv::{as_text, table};
use crate::output::flamegraph::render;
use crate::output::folded::folded_name;
use crate::query::{Allocations, HeapUse, Profile, Selection};
use crate::raw::{HeapScope, LiveBlocks};
use crate::support::{Stacks, grouped};
use crate::window::Phase;

const BENCHMARKS: &str = "benchmarks";
const MOMENTS: [&str; 3] = ["peak", "end", "leaks"];

fn moments<'a>(heap: &HeapUse<'a>) -> [(&'static str, &'a LiveBlocks); 3] {
    let [peak, end, leaks] = MOMENTS;
    [(peak, &heap.blocks.peak), (end, &heap.blocks.end), (leaks, &heap.blocks.left)]
}

fn folded<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    as_text(names.into_iter().map(|it| folded_name(it)).join(";"))
}

pub fn stack_usage(profile: &Profile) -> Option<String> {
    profile.settings().memory.as_ref()?;
    let stacks = profile.stack_depths().into_iter();
    let rows = stacks
        .map(|it| (as_text(it.label), it.bytes, folded(it.frames.iter().map(|it| &it.function))));
    Some(table("task,bytes,stack", rows))
}

pub fn heap(profile: &Profile) -> Option<String> {
    let uses = Some(profile.heap_uses(false)).filter(|it| !it.is_empty())?;
    let rows = uses.iter().flat_map(|heap| {
        moments(heap).into_iter().take(2).flat_map(move |(moment, blocks)| {
            let all = profile.allocations(blocks).into_iter();
            all.map(move |it| {
                (as_text(heap.name.clone()), moment, folded(&it.stack), it.count, it.bytes)
            })
        })
    });
    Some(table("phase,moment,stack,allocations,bytes", rows))
}

pub fn leaks(profile: &Profile) -> Option<String> {
    let uses = Some(profile.heap_uses(false)).filter(|it| !it.is_empty())?;
    let rows = uses.iter().flat_map(|heap| {
        let all = profile.allocations(&heap.blocks.left).into_iter();
        all.map(|it| (as_text(heap.name.clone()), folded(&it.stack), it.count, it.bytes))
    });
    Some(table("phase,stack,allocations,bytes", rows))
}

pub fn graph_name(phase: &str, moment: &str) -> String {
    format!("heap.{phase}.{moment}.svg")
}

/// Every name that a flame graph of the heap can have.
pub fn graph_names() -> impl Iterator<Item = String> {
    let phases =
        Phase::ALL.map(Phase::name).into_iter().chain([Selection::Whole.name(), BENCHMARKS]);
    phases.cartesian_product(MOMENTS).map(|(phase, moment)| graph_name(phase, moment))
}

/// Each flame graph with its file's name. The benchmarks share theirs, each beneath a root of its own.
pub fn graphs(profile: &Profile) -> Vec<(String, String)> {
    let is_benchmark = |it: &HeapUse| matches!(it.scope, HeapScope::Benchmark(_));
    let (uses, mut graphs) = (profile.heap_uses(false), Vec::new());
    for group in uses.chunk_by(|a, b| is_benchmark(a) && is_benchmark(b)) {
        let phase = if is_benchmark(&group[0]) { BENCHMARKS } else { &group[0].name };
        for (index, moment) in MOMENTS.into_iter().enumerate() {
            let mut stacks = Stacks::default();
            for heap in group {
                for Allocations { stack, bytes, .. } in profile.allocations(moments(heap)[index].1)
                {
                    let names = is_benchmark(heap).then_some(&heap.name).into_iter().chain(&stack);
                    stacks.add(
                        names.map(|it| folded_name(it)).collect_vec().iter().map(String::as_str),
                        bytes,
                    );
                }
            }
            if stacks.weights.is_empty() {
                continue;
            }
            let mut options = Options::default();
            (options.title, options.count_name) =
                (format!("heap: {moment} of the {phase}"), "bytes".into());
            options.subtitle = Some(format!("{} bytes", grouped(stacks.weights.values().sum())));
            graphs
                .push((graph_name(phase, moment), render(&stacks, options, PaletteMap::default())));
        }
    }
    graphs
}
