//! The counts of one source file.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionCount {
    /// How often the function or an inlined copy of it was entered.
    pub entries: u64,
    /// Whether any of the function's lines ran. That can be so with no entry, as for a function
    /// that was entered before counting began.
    pub has_run: bool,
    /// Whether the binary has a copy of the function that is not inlined.
    pub has_body: bool,
}

#[derive(Debug, Default)]
pub struct SourceCounts {
    /// How often each line that has code ran.
    pub lines: FxHashMap<u32, u64>,
    /// The functions by their declared line and demangled name. Some may have no code at all.
    pub functions: BTreeMap<(u32, String), FunctionCount>,
}

impl SourceCounts {
    /// Takes in the same source file's counts from elsewhere. `combine` makes one count of two.
    pub fn merge(&mut self, other: Self, combine: fn(u64, u64) -> u64) {
        for (line, count) in other.lines {
            let kept = self.lines.entry(line).or_default();
            *kept = combine(*kept, count);
        }
        for (key, function) in other.functions {
            self.add_function(key, function, combine);
        }
    }

    pub(super) fn add_function(
        &mut self,
        key: (u32, String),
        function: FunctionCount,
        combine: fn(u64, u64) -> u64,
    ) {
        let kept = self.functions.entry(key).or_default();
        kept.entries = combine(kept.entries, function.entries);
        kept.has_run |= function.has_run;
        kept.has_body |= function.has_body;
    }
}
