//! Writes `coverage.lcov`: every function and line with its count, as a tracefile for lcov.
//!
//! lcov 2 takes a function to reach to the next one, and refuses a file in which a function ran and
//! none of those lines did, or the reverse. lcov 1 cannot read the field that would say where a
//! function ends. So the functions that are listed here always agree with the lines beneath them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path;

use itertools::Itertools;
use qperf_binary::{FunctionCount, SourceCounts};

use crate::query::Profile;
use crate::support::printable;

struct Function {
    line: u32,
    name: String,
    count: u64,
}

/// The functions and lines of one source file, each in the order of the source.
struct Record {
    functions: Vec<Function>,
    lines: BTreeMap<u32, u64>,
}

pub fn lcov(profile: &Profile) -> Option<String> {
    let files = profile.model.source_counts().into_iter();
    let files = files.filter(|(_, it)| {
        !it.lines.is_empty() || it.functions.values().any(|function| function.has_body)
    });
    // genhtml stops at a source that it cannot open, such as one of Rust's library. If none is here,
    // the guest was built elsewhere, and the user needs them all to map their paths.
    let (found, missing): (Vec<_>, Vec<_>) = files.partition(|(path, _)| path.is_file());
    let found = Vec::from_iter(
        found.into_iter().map(|(path, counts)| (path::absolute(&path).unwrap_or(path), counts)),
    );
    let mut text = String::new();
    for (path, counts) in if found.is_empty() { missing } else { found } {
        Record::new(counts).write(&path.to_string_lossy(), &mut text).ok()?;
    }
    (!text.is_empty()).then_some(text)
}

impl Record {
    fn new(SourceCounts { lines, functions }: SourceCounts) -> Self {
        let mut this = Self { functions: Vec::new(), lines: lines.into_iter().collect() };
        // One line can declare several functions, as the use of a macro does.
        let by_line = outermost(functions).into_iter().chunk_by(|&((line, _), _)| line);
        let by_line =
            Vec::from_iter(by_line.into_iter().map(|(line, it)| (line, it.collect_vec())));
        let ends = Vec::from_iter(by_line.iter().skip(1).map(|(next, _)| next - 1));
        for ((first, functions), last) in
            by_line.into_iter().zip(ends.into_iter().chain([u32::MAX]))
        {
            let mut lines = this.lines.range(first..=last).peekable();
            let has_code = lines.peek().is_some() || functions.iter().any(|(_, it)| it.has_body);
            let hit = lines.find(|&(_, &count)| count > 0).map(|(&line, &count)| (line, count));
            if !has_code {
                continue;
            }
            let entries = functions.iter().map(|(_, it)| it.entries).max().unwrap_or(0);
            let own_line = this.lines.entry(first).or_default();
            *own_line = entries.max(*own_line);
            let mut has_run = false;
            for ((line, name), function) in functions {
                let count = function.entries.max((function.has_run && hit.is_some()).into());
                has_run |= count > 0;
                this.functions.push(Function { line, name, count });
            }
            // A line that ran beneath a function that did not is someone else's, such as a macro's.
            if let Some((line, count)) = hit.filter(|_| !has_run) {
                this.functions.push(Function { line, name: format!("[line {line}]"), count });
            }
        }
        this.make_names_unique();
        this
    }

    /// lcov tells a file's functions apart by name, so overloads get their lines added.
    fn make_names_unique(&mut self) {
        // lcov 1 ends a name at a comma.
        for Function { name, .. } in &mut self.functions {
            *name = printable(name).replace(',', ";");
        }
        let uses = self.functions.iter().map(|it| it.name.clone()).counts();
        for Function { name, line, .. } in self.functions.iter_mut().filter(|it| uses[&it.name] > 1)
        {
            *name = format!("{name} [line {line}]");
        }
    }

    fn write(&self, path: &str, text: &mut String) -> std::fmt::Result {
        let Self { functions, lines } = self;
        writeln!(text, "TN:\nSF:{}", printable(path))?;
        functions.iter().try_for_each(|it| writeln!(text, "FN:{},{}", it.line, it.name))?;
        functions.iter().try_for_each(|it| writeln!(text, "FNDA:{},{}", it.count, it.name))?;
        let functions_run = functions.iter().filter(|it| it.count > 0).count();
        writeln!(text, "FNF:{}\nFNH:{functions_run}", functions.len())?;
        lines.iter().try_for_each(|(line, count)| writeln!(text, "DA:{line},{count}"))?;
        let lines_run = lines.values().filter(|&&count| count > 0).count();
        writeln!(text, "LF:{}\nLH:{lines_run}\nend_of_record", lines.len())
    }
}

/// Leaves out each function whose name shows that it is inside another, such as a closure. lcov
/// would give the rest of the outer function's lines to it.
fn outermost(
    functions: BTreeMap<(u32, String), FunctionCount>,
) -> Vec<((u32, String), FunctionCount)> {
    let mut kept = Vec::<((u32, String), FunctionCount)>::new();
    for ((line, name), function) in functions {
        let last_line = kept.last().map(|((line, _), _)| *line);
        let before = kept.iter_mut().rev().take_while(|((line, _), _)| Some(*line) == last_line);
        let is_in = |outer: &str| name.split(outer).skip(1).any(|rest| rest.starts_with("::"));
        match before.into_iter().find(|((_, outer), _)| is_in(outer)) {
            // The body of an `async fn` is a closure, and may be all that is left of the function.
            Some((_, outer)) => outer.has_run |= function.has_run && name.contains('{'),
            None => kept.push(((line, name), function)),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `FN`, `FNDA` and `DA` lines for functions with their entries, and lines with their counts.
    fn written(functions: &[(u32, &str, u64)], lines: &[(u32, u64)]) -> String {
        let functions = functions.iter().map(|&(line, name, entries)| {
            ((line, name.into()), FunctionCount { entries, has_run: entries > 0, has_body: true })
        });
        let counts =
            SourceCounts { functions: functions.collect(), lines: lines.iter().copied().collect() };
        let mut text = String::new();
        Record::new(counts).write("a\nDA:9,9", &mut text).unwrap();
        let is_count = |line: &&str| ["FN:", "FNDA:", "DA:"].iter().any(|it| line.starts_with(it));
        text.lines().filter(is_count).join(" ")
    }

    #[test]
    fn names_are_unique_and_cannot_end_a_field_or_a_line() {
        assert_eq!(
            written(&[(1, "f", 2), (3, "f", 0), (5, "<(a, b)>::g\nDA:7,7", 0)], &[]),
            "FN:1,f [line 1] FN:3,f [line 3] FN:5,<(a; b)>::g\\nDA:7;7 \
             FNDA:2,f [line 1] FNDA:0,f [line 3] FNDA:0,<(a; b)>::g\\nDA:7;7 DA:1,2 DA:3,0 DA:5,0"
        );
    }

    #[test]
    fn a_function_that_never_ran_is_not_given_the_lines_of_a_macro_beneath_it() {
        assert_eq!(
            written(&[(1, "idle", 0)], &[(2, 0), (6, 4)]),
            "FN:1,idle FN:6,[line 6] FNDA:0,idle FNDA:4,[line 6] DA:1,0 DA:2,0 DA:6,4"
        );
    }

    #[test]
    fn an_async_function_has_run_if_its_body_has() {
        assert_eq!(
            written(&[(1, "k::poll", 0), (1, "k::poll::{{closure}}", 3)], &[(2, 3)]),
            "FN:1,k::poll FNDA:1,k::poll DA:1,0 DA:2,3"
        );
    }
}
