//! The data that the page's scripts read. `page/src/types.d.ts` declares the same, and explains
//! each field.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::diff::{Summary, TabChange};
use super::timed::Timed;
use crate::output::memory::tables::Table as MemoryTable;
use crate::support::{StackRow, StackTable, Table, insert, intern};

/// The benchmarks of one event get this many nodes, which keeps a page quick to open.
const MAX_BENCHMARK_NODES: usize = 500_000;

#[derive(Default, Serialize)]
pub struct Page {
    pub console: Vec<(u64, String)>,
    pub events: Vec<Data>,
    pub timed: Vec<Timed>,
    pub memory: Vec<MemoryTable>,
    pub code: Code,
    pub summary: Option<Summary>,
    pub suite: Option<Suite>,
}

/// The table of benchmarks.
#[derive(Default, Serialize)]
pub struct Suite {
    pub headings: Vec<String>,
    pub rows: Vec<SuiteRow>,
    pub opened: String,
}

#[derive(Serialize)]
pub struct SuiteRow {
    pub name: String,
    pub event: String,
    pub cells: Vec<SuiteCell>,
}

/// A cell's text, the number that it is sorted by, its class, and the page of another case that it leads to.
pub type SuiteCell = (String, Option<f64>, &'static str, Option<String>);

/// The instructions of the functions that cost most.
#[derive(Default, Serialize)]
pub struct Code {
    /// Each function's first address, in hexadecimal, and how many instructions it has.
    pub functions: Vec<(String, usize)>,
    /// Each instruction's offset in its function, its text, and its place in `lines` counted from 1.
    pub instructions: Vec<(u64, String, u32)>,
    /// A source line: its file, its number, its text, and the inlined function and call site, if any.
    pub lines: Table<(u32, u32, String, (String, String))>,
    pub files: Table<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    pub event: String,
    pub title: String,
    pub facts: Vec<String>,
    pub warnings: Vec<String>,
    pub unit: String,
    pub is_grouped: bool,
    pub is_sampled: bool,
    pub tabs: Vec<Tab>,
    pub main_tab: String,
    #[serde(flatten)]
    pub calls: Calls,
    pub contexts: Table<SampleContext>,
    pub samples: Samples,
    pub counts: Option<Counts>,
    pub counted: Option<CountedStacks>,
    pub step_micros: u64,
    pub cpus: Vec<String>,
    pub tasks: Table<String>,
    pub modules: Table<String>,
    pub console_line_micros: Vec<u64>,
    pub marks: Vec<(String, u64)>,
    pub categories: Vec<String>,
    pub category_of: BTreeMap<String, usize>,
    pub sources: BTreeMap<u32, BTreeMap<u32, String>>,
    pub benchmark: String,
    pub benchmarks: Vec<Data>,
}

impl Data {
    /// Adds the data of benchmarks, until they have [`MAX_BENCHMARK_NODES`].
    pub fn add_benchmarks(&mut self, all: impl Iterator<Item = Self>) {
        let mut nodes = 0;
        self.benchmarks.extend(all.take_while(|it| {
            nodes += it.calls.nodes.rows().len();
            nodes <= MAX_BENCHMARK_NODES
        }));
    }
}

#[derive(Default, Serialize)]
pub struct Tab {
    pub name: String,
    pub total: u64,
    pub note: String,
    pub span: Option<[u64; 2]>,
    pub units: Option<(u64, String)>,
    pub change: Option<TabChange>,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SampleContext {
    pub phase: String,
    pub cpu: usize,
    pub task: u32,
    pub module: u32,
    pub mode: &'static str,
    pub is_focused: bool,
    pub is_base: bool,
}

/// The samples in time order, in columns. `micros` and `console_line` are deltas from the previous
/// sample, to keep the numbers short.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Samples {
    pub micros: Vec<u64>,
    pub console_line: Vec<i64>,
    pub context: Vec<usize>,
    pub node: Vec<StackRow>,
    pub weight: Vec<u64>,
}

/// The exact counts, in columns too.
#[derive(Default, Serialize)]
pub struct Counts {
    pub phase: Vec<&'static str>,
    pub module: Vec<u32>,
    pub node: Vec<StackRow>,
    pub weight: Vec<u64>,
    /// How often each function was entered. The column is empty if the event does not count that.
    pub entries: Vec<Option<u64>>,
}

/// The stacks of `--exact`, and the figures of whole phases that those stacks are too coarse for.
#[derive(Default, Serialize)]
pub struct CountedStacks {
    pub context: Vec<usize>,
    pub node: Vec<StackRow>,
    pub weight: Vec<u64>,
    pub phases: Vec<CountedPhase>,
}

#[derive(Default, Serialize)]
pub struct CountedPhase {
    pub name: &'static str,
    pub floor: u64,
    /// A frame, with the cost beneath it.
    pub totals: Vec<(u32, u64)>,
    /// A function's frame, with the part of its own cost that only waited.
    pub waiting: Vec<(u32, u64)>,
    /// The frames of a caller and a callee, their cost, and the number of calls.
    pub calls: Vec<(u32, u32, u64, Option<u64>)>,
}

/// Every stack, as a row of one table. The page calls the rows nodes.
#[derive(Default, Serialize)]
pub struct Calls {
    names: Table<String>,
    pub files: Table<String>,
    /// Name, file, line (or zero), whether it is inlined, and one more than its instruction's index.
    pub frames: Table<(u32, u32, u32, u8, usize)>,
    #[serde(serialize_with = "in_columns")]
    pub nodes: StackTable,
}

impl Calls {
    pub fn frame(
        &mut self,
        name: &str,
        source: Option<(&str, u32)>,
        is_inlined: bool,
        instruction: Option<usize>,
    ) -> u32 {
        let name = intern(&mut self.names, name);
        let (file, line) = source.map_or((0, 0), |(file, n)| (intern(&mut self.files, file), n));
        let instruction = instruction.map_or(0, |index| index + 1);
        insert(&mut self.frames, (name, file, line, is_inlined.into(), instruction))
    }

    /// A frame that has nothing but a name.
    pub fn named(&mut self, name: &str) -> u32 {
        self.frame(name, None, false, None)
    }
}

/// A parent is written as a distance back, which is mostly 1 and so compresses very well.
fn in_columns<S: Serializer>(nodes: &StackTable, out: S) -> Result<S::Ok, S::Error> {
    let distances = Vec::from_iter(nodes.rows().map(|row| (row - nodes.parent(row)) as u32));
    let frame = Vec::from_iter(nodes.rows().map(|row| nodes.frame(row)));
    out.collect_map([("parentDistance", distances), ("frame", frame)])
}
