//! What the page is given. `page/src/types.d.ts` declares the same, and explains each field.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::diff::{Summary, TabChange};
use super::timed::Timed;
use crate::support::{Table, intern};

#[derive(Default, Serialize)]
pub struct Page {
    pub console: Vec<(u64, String)>,
    pub events: Vec<Data>,
    pub timed: Vec<Timed>,
    pub code: Code,
    pub summary: Option<Summary>,
}

/// The instructions of the functions that cost most.
#[derive(Default, Serialize)]
pub struct Code {
    /// Each function's first address, in hexadecimal, and how many instructions it has.
    pub functions: Vec<(String, usize)>,
    /// The offset from that address, the text, and one more than an index into `lines`.
    pub instructions: Vec<(u64, String, usize)>,
    /// File, line, text, and what is inlined there.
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
    pub tracks: Table<Track>,
    pub ticks: Ticks,
    pub counts: Option<Counts>,
    pub step_micros: u64,
    pub lanes: Vec<String>,
    pub tasks: Table<String>,
    pub modules: Table<String>,
    pub line_micros: Vec<u64>,
    pub marks: Vec<(String, u64)>,
    pub categories: Vec<String>,
    pub category_of: BTreeMap<String, usize>,
    pub sources: BTreeMap<u32, BTreeMap<u32, String>>,
}

#[derive(Default, Serialize)]
pub struct Tab {
    pub name: String,
    pub total: u64,
    pub note: String,
    pub span: Option<[u64; 2]>,
    pub change: Option<TabChange>,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Track {
    pub part: String,
    pub lane: usize,
    pub task: u32,
    pub module: u32,
    pub mode: &'static str,
    pub is_focused: bool,
    pub is_base: bool,
}

/// The samples in time order. They are stored in columns, with times and lines as differences, to keep the numbers short.
#[derive(Default, Serialize)]
pub struct Ticks {
    pub micros: Vec<u64>,
    pub line: Vec<i64>,
    pub track: Vec<usize>,
    pub node: Vec<u32>,
    pub weight: Vec<u64>,
}

/// The exact counts, in columns too.
#[derive(Default, Serialize)]
pub struct Counts {
    pub part: Vec<&'static str>,
    pub module: Vec<u32>,
    pub node: Vec<u32>,
    pub weight: Vec<u64>,
    /// Empty unless the event has entries.
    pub entries: Vec<Option<u64>>,
}

/// Every stack, as a node of one tree.
#[derive(Default, Serialize)]
pub struct Calls {
    names: Table<String>,
    pub files: Table<String>,
    /// Name, file, line (or zero), whether it is inlined, and one more than its instruction's index.
    pub frames: Table<(u32, u32, u32, u8, usize)>,
    /// Parent and frame. Nodes count from 1, and 0 is the root.
    #[serde(serialize_with = "in_columns")]
    nodes: Table<(u32, u32)>,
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
        self.frames.insert_full((name, file, line, is_inlined.into(), instruction)).0 as u32
    }

    /// A frame that has nothing but a name.
    pub fn named(&mut self, name: &str) -> u32 {
        self.frame(name, None, false, None)
    }

    pub fn child(&mut self, parent: u32, frame: u32) -> u32 {
        self.nodes.insert_full((parent, frame)).0 as u32 + 1
    }
}

/// A parent is given by how far back it is. That is mostly 1, which compresses to next to nothing.
fn in_columns<S: Serializer>(nodes: &Table<(u32, u32)>, out: S) -> Result<S::Ok, S::Error> {
    let back = Vec::from_iter(nodes.iter().zip(1..).map(|(&(parent, _), own)| own - parent));
    let frame = Vec::from_iter(nodes.iter().map(|&(_, frame)| frame));
    out.collect_map([("back", back), ("frame", frame)])
}
