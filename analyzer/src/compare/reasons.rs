//! Finds the *reasons* for a change, from counted calls: which function now calls another more often,
//! and which does more on each entry. A function that only is entered more often is no reason.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::callers::Caller;
use super::lines::{Line, paired};
use super::phase::{FunctionChange, PhaseChange};
use crate::support::{file_and_line, grouped, printable};

const MOST_REASONS: usize = 5;
/// A reason is left out if the largest is this many times as large.
const NOTABLE_RATIO: i128 = 20;

#[derive(Clone, Debug)]
pub struct Reason<'a> {
    /// The function that is to blame.
    pub function: &'a str,
    /// The function that it calls more or less often. Without one, its own code's cost has changed.
    pub callee: Option<&'a str>,
    /// The calls, or else the own cost, in the base and in the new run.
    pub counts: [u64; 2],
    /// How often `function` was entered on each side.
    pub entries: [u64; 2],
    /// The part of the phase's change that this explains.
    pub cost: i128,
    /// The new run's line that changed most, if that is known.
    pub line: Option<&'a Line>,
}

impl Reason<'_> {
    /// The reason in a sentence. `quote` escapes names and source text.
    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        let (function, [base, new], grew) =
            (quote(self.function), self.counts.map(grouped), self.cost > 0);
        let mut text = format!(
            "{}{}: ",
            if grew { "+" } else { "-" },
            grouped(self.cost.unsigned_abs() as u64)
        );
        text += &match (self.callee, self.entries) {
            (Some(callee), _) => {
                let how = if grew { "more" } else { "less" };
                format!(
                    "{function} calls {} {how} often, from {base} to {new} calls",
                    quote(callee)
                )
            }
            (None, [0, _] | [_, 0]) => format!("{function} itself went from {base} to {new}"),
            (None, entries) => {
                let [base, new] = [0, 1].map(|side| per_entry(self.counts[side], entries[side]));
                format!(
                    "{function} got {}, from {base} to {new} for each entry",
                    if grew { "slower" } else { "faster" }
                )
            }
        };
        if let Some(Line { place: Some((file, line)), text: source, inner, .. }) = self.line {
            text += &format!(
                ", at {}",
                quote(format!("{}  {source}", file_and_line(file, *line)).trim())
            );
            text.extend(
                (self.callee.is_some() && !inner.is_empty())
                    .then(|| format!(", which inlines {}", quote(inner.trim()))),
            );
        }
        text
    }
}

fn per_entry(cost: u64, entries: u64) -> String {
    match cost / entries {
        whole if whole >= 1000 || cost.is_multiple_of(entries) => grouped(whole),
        _ => format!("{:.1}", cost as f64 / entries as f64),
    }
}

impl PhaseChange {
    /// The largest reasons, starting with those in the direction of the phase's change.
    pub fn reasons(&self) -> Vec<Reason<'_>> {
        let functions = BTreeMap::from_iter(self.functions.iter().map(|it| (it.name.as_str(), it)));
        let mut all = Vec::new();
        for (name, new) in &self.new.callers {
            let (Some(base), Some(function)) =
                (self.base.callers.get(name), functions.get(&**name))
            else {
                continue;
            };
            all.extend(self.own_reason(function, [base.entries, new.entries]));
            let callees = BTreeSet::from_iter(base.callees.keys().chain(new.callees.keys()));
            let has_changed = |callee: &&String| {
                functions
                    .get(&***callee)
                    .is_some_and(|it| it.total.is_significant() || it.own.is_significant())
            };
            all.extend(
                callees
                    .into_iter()
                    .filter(has_changed)
                    .filter_map(|it| call_reason(name, it, [base, new])),
            );
        }

        let least = all.iter().map(|it| it.cost.abs()).max().unwrap_or(0) / NOTABLE_RATIO;
        all.retain(|it| it.cost.abs() >= least.max(1));
        all.sort_by_key(|it| -it.cost.abs());
        all.truncate(10 * MOST_REASONS);
        let effects = all.iter().map(|it| self.entered_through(it)).collect_vec();
        // New calls with other arguments also change what an average entry of their callees does.
        let is_explained = |reason: &Reason| {
            let explains = |(other, effects): (&Reason, &BTreeSet<&str>)| {
                effects.contains(reason.function)
                    && !std::ptr::eq(other, reason)
                    && 2 * other.cost.abs() >= reason.cost.abs()
            };
            all.iter().zip(&effects).any(explains)
        };
        let kept = all.iter().filter(|it| !is_explained(it)).take(MOST_REASONS).cloned();
        kept.sorted_by_key(|it| it.cost.signum() != self.total.delta().signum()).collect()
    }

    /// The reasons for a terminal, each with its call path on a second line.
    pub fn reasons_text(&self) -> String {
        let lines = self.reasons().into_iter().flat_map(|reason| {
            let path = self.path_of(&reason);
            let path = (path.len() > 1).then(|| format!("    through {}", path.join(" → ")));
            [reason.describe(str::to_owned)].into_iter().chain(path)
        });
        lines.map(|line| printable(&line).into_owned() + "\n").collect()
    }

    /// The call path on which a reason had most effect, from the root to the callee if there is one.
    pub fn path_of<'a>(&'a self, reason: &Reason<'a>) -> Vec<&'a str> {
        let (last, blamed) =
            (reason.callee.unwrap_or(reason.function), self.frame_name(reason.function));
        let shift =
            |[base, new]: [u64; 2]| reason.cost.signum() * (i128::from(new) - i128::from(base));
        // Only inlined functions stand between a caller and its callee, and those are never entered.
        let was_entered =
            |name: &&str| self.new.callers.get(*name).is_some_and(|it| it.entries > 0);
        let is_direct =
            |callers: &[&str]| callers.iter().copied().rfind(was_entered) == Some(&*blamed);
        let paths = self.paths_to(last).into_iter().filter(|(callers, weights)| {
            shift(*weights) > 0 && (reason.callee.is_none() || callers.contains(&&*blamed))
        });
        let best = paths.max_by_key(|(callers, weights)| {
            (reason.callee.is_some() && is_direct(callers), shift(*weights))
        });
        best.map(|(callers, _)| [callers, vec![last]].concat()).unwrap_or_default()
    }

    fn own_reason<'a>(
        &'a self,
        function: &'a FunctionChange,
        entries: [u64; 2],
    ) -> Option<Reason<'a>> {
        let counts = [function.own.base, function.own.new];
        let cost = excess(counts, entries).round() as i128;
        (cost.abs() > function.own.error.into()).then(|| {
            let lines = self.lines(function).into_iter().filter(|it| !it.is_gone);
            let lines = lines.map(|it| {
                (it.line, excess([it.change.base, it.change.new], entries) * cost.signum() as f64)
            });
            let line =
                lines.filter(|it| it.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0);
            Reason { function: &function.name, callee: None, counts, entries, cost, line }
        })
    }

    /// The functions whose entries changed because of the reason's calls.
    fn entered_through<'a>(&'a self, reason: &Reason<'a>) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(reason.callee));
        while let Some(name) = pending.pop() {
            if name != reason.function && found.insert(name) {
                let sides = [&self.base, &self.new].map(|side| side.callers.get(name));
                let calls =
                    |callee| sides.map(|it| it.map_or(0, |it| calls_of(lines_of(it, callee))));
                let callees = sides
                    .into_iter()
                    .flatten()
                    .flat_map(|it| it.callees.keys().map(String::as_str));
                pending.extend(callees.filter(|callee| !calls(callee).iter().all_equal()));
            }
        }
        found
    }
}

fn call_reason<'a>(
    function: &'a str,
    callee: &'a str,
    sides: [&'a Caller; 2],
) -> Option<Reason<'a>> {
    let (entries, lines) = (sides.map(|it| it.entries), sides.map(|it| lines_of(it, callee)));
    let counts = lines.map(calls_of);
    let direction = excess(counts, entries);
    (direction.abs() >= 0.5).then_some(())?;
    let costs = paired(lines).into_iter().map(|pair @ [before, after]| {
        let calls = pair.map(|line| line.map_or(0, |line| line.calls));
        let priced = if calls[1] > calls[0] { after } else { before };
        (
            after,
            priced
                .map_or(0.0, |it| excess(calls, entries) * it.cost as f64 / it.calls.max(1) as f64),
        )
    });
    let costs = costs.collect_vec();
    let cost = costs.iter().map(|it| it.1).sum::<f64>();
    let (line, _) = *costs.iter().max_by(|a, b| (a.1 * direction).total_cmp(&(b.1 * direction)))?;
    // Without their text, one of several lines cannot be matched with its counterpart.
    let line = line.filter(|it| it.digest != 0 || lines[1].len() == 1);
    (cost * direction > 0.0).then_some(Reason {
        function,
        callee: Some(callee),
        counts,
        entries,
        cost: cost.round() as i128,
        line,
    })
}

/// The part of a count's change that does not follow from a change in its function's entries.
fn excess(counts: [u64; 2], entries: [u64; 2]) -> f64 {
    let ([base, new], [before, after]) = (counts.map(|it| it as f64), entries.map(|it| it as f64));
    let expected = if entries.contains(&0) { base } else { base * after / before };
    new - new.clamp(base.min(expected), base.max(expected))
}

fn lines_of<'a>(caller: &'a Caller, callee: &str) -> &'a [Line] {
    caller.callees.get(callee).map_or(&[], Vec::as_slice)
}

fn calls_of(lines: &[Line]) -> u64 {
    lines.iter().map(|line| line.calls).fold(0, u64::saturating_add)
}
