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

    /// Divides the counts of code that several programs have, of which an unknown one ran. `all` has this
    /// source file in each of them. The second part has what ran here and not in all, and so may not have run.
    pub fn split_by_agreement(&self, all: &[Option<&Self>]) -> (Self, Self) {
        let in_all = |has_run: &dyn Fn(&Self) -> bool| all.iter().all(|it| it.is_some_and(has_run));
        let lines = self.lines.iter().map(|(&line, &count)| (line, count));
        let lines =
            lines.partition(|(line, count)| *count == 0 || in_all(&|it| it.has_line_run(line)));
        let functions = self.functions.clone().into_iter().partition(|(key, _)| {
            !self.has_function_run(key) || in_all(&|it| it.has_function_run(key))
        });
        (
            Self { lines: lines.0, functions: functions.0 },
            Self { lines: lines.1, functions: functions.1 },
        )
    }

    /// Leaves out the `doubtful` lines and functions that are not known to have run, as a zero would be a guess.
    pub fn forget_unless_run(&mut self, doubtful: &Self) {
        self.lines.retain(|line, count| *count > 0 || !doubtful.lines.contains_key(line));
        self.functions.retain(|key, it| {
            it.has_run || it.entries > 0 || !doubtful.functions.contains_key(key)
        });
    }

    fn has_line_run(&self, line: &u32) -> bool {
        self.lines.get(line).is_some_and(|&count| count > 0)
    }

    fn has_function_run(&self, key: &(u32, String)) -> bool {
        self.functions.get(key).is_some_and(|it| it.has_run || it.entries > 0)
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
