//! What the page is given. `page/src/types.d.ts` declares the same, and explains each field.

use std::collections::BTreeMap;

use serde::Serialize;

use super::timed::Timed;
use crate::support::{Table, intern};

#[derive(Default, Serialize)]
pub struct Page {
    pub console: Vec<(u64, String)>,
    pub events: Vec<Data>,
    pub timed: Vec<Timed>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    pub event: String,
    pub title: String,
    pub facts: Vec<String>,
    pub warnings: Vec<String>,
    pub unit: String,
    pub is_diff: bool,
    pub is_grouped: bool,
    pub tabs: Vec<Tab>,
    pub main_tab: String,
    #[serde(flatten)]
    pub calls: Calls,
    pub tracks: Table<Track>,
    pub ticks: Ticks,
    pub step_micros: u64,
    pub lanes: Vec<String>,
    pub line_micros: Vec<u64>,
    pub marks: Vec<(String, u64)>,
    pub categories: Vec<String>,
    pub category_of: BTreeMap<String, usize>,
    pub sources: BTreeMap<u32, BTreeMap<u32, String>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tab {
    pub name: String,
    pub figure: String,
    pub note: String,
    pub tracks: Vec<usize>,
    pub span: Option<[u64; 2]>,
    pub extra_headings: Vec<&'static str>,
    pub extra: Vec<(String, [Option<i128>; 2])>,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Track {
    pub part: String,
    pub lane: usize,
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

/// Every stack, as a node of one tree.
#[derive(Default, Serialize)]
pub struct Calls {
    names: Table<String>,
    pub files: Table<String>,
    /// Name, file, line (or zero) and whether it is inlined.
    pub frames: Table<(u32, u32, u32, u8)>,
    /// Parent and frame. Nodes count from 1, and 0 is the root.
    nodes: Table<(u32, u32)>,
}

impl Calls {
    pub fn frame(&mut self, name: &str, source: Option<(&str, u32)>, is_inlined: bool) -> u32 {
        let name = intern(&mut self.names, name);
        let (file, line) = source.map_or((0, 0), |(file, n)| (intern(&mut self.files, file), n));
        self.frames.insert_full((name, file, line, is_inlined.into())).0 as u32
    }

    pub fn child(&mut self, parent: u32, frame: u32) -> u32 {
        self.nodes.insert_full((parent, frame)).0 as u32 + 1
    }
}

impl Data {
    /// The indexes of the tracks that `is_shown` picks.
    pub fn tracks_where(&self, is_shown: impl Fn(&Track) -> bool) -> Vec<usize> {
        (0..self.tracks.len()).filter(|&index| is_shown(&self.tracks[index])).collect()
    }
}
