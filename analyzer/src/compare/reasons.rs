//! Finds the *reasons* for a change, from counted calls: which function now calls another more often,
//! and which does more on each entry. A function that only is called more often is no reason.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::callers::Caller;
use super::lines::{Line, paired};
use super::phase::{FunctionChange, PhaseChange};
use super::reason::{Kind, Reason};
use crate::support::printable;

const MOST_REASONS: usize = 5;
/// A reason is left out if the largest, or the phase's change, is this many times as large.
const NOTABLE_RATIO: i128 = 20;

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
            all.extend(entries_reason(function, [base, new]));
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
                    .filter_map(|it| self.call_reason(name, it, [base, new])),
            );
        }

        let change = self.total.beyond(self.total.error).abs();
        let least = all.iter().map(|it| it.cost.abs()).fold(change, i128::max) / NOTABLE_RATIO;
        all.retain(|it| it.cost.abs() >= least.max(1));
        all.sort_by_key(|it| -it.cost.abs());
        all.truncate(10 * MOST_REASONS);
        let effects = all.iter().map(|it| self.entered_through(it)).collect_vec();
        // New calls with other arguments also change what an average entry of their callees does.
        let explains = |one: usize, other: usize| {
            effects[one].contains(all[other].function)
                && 2 * all[one].cost.abs() >= all[other].cost.abs()
        };
        // Of two reasons that explain each other, as in a recursion, the larger stays.
        let is_explained =
            |own| (0..all.len()).any(|it| explains(it, own) && (it < own || !explains(own, it)));
        let kept = (0..all.len())
            .filter(|&it| !is_explained(it))
            .take(MOST_REASONS)
            .map(|it| all[it].clone());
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
            shift(*weights) > 0 && (last == reason.function || callers.contains(&&*blamed))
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
            Reason {
                kind: Kind::Own,
                function: &function.name,
                callee: None,
                counts,
                entries,
                cost,
                line,
            }
        })
    }

    /// The functions whose entries changed because of the reason's calls.
    fn entered_through<'a>(&'a self, reason: &Reason<'a>) -> BTreeSet<&'a str> {
        let first = reason.callee.or((reason.kind == Kind::Entries).then_some(reason.function));
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(first));
        while let Some(name) = pending.pop() {
            if (Some(name) == first || name != reason.function) && found.insert(name) {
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

    fn call_reason<'a>(
        &self,
        function: &'a str,
        callee: &'a str,
        sides: [&'a Caller; 2],
    ) -> Option<Reason<'a>> {
        // Entries that a recursion makes itself follow from its calls, and so cannot explain them.
        let recursive =
            [&self.base, &self.new].map(|side| calls_back(&side.callers, callee, function));
        let entries = [0, 1].map(|side| sides[side].entries.saturating_sub(recursive[side]));
        let lines = sides.map(|it| lines_of(it, callee));
        let counts = lines.map(calls_of);
        let direction = excess(counts, entries);
        (direction.abs() >= 0.5).then_some(())?;
        let costs = paired(lines).into_iter().map(|pair @ [before, after]| {
            let calls = pair.map(|line| line.map_or(0, |line| line.calls));
            let priced = if calls[1] > calls[0] { after } else { before };
            (
                after,
                priced.map_or(0.0, |it| {
                    excess(calls, entries) * it.cost as f64 / it.calls.max(1) as f64
                }),
            )
        });
        let costs = costs.collect_vec();
        let (line, _) =
            *costs.iter().max_by(|a, b| (a.1 * direction).total_cmp(&(b.1 * direction)))?;
        // Without their text, one of several lines cannot be matched with its counterpart.
        let line = line.filter(|it| it.digest != 0 || lines[1].len() == 1);
        let totals = lines.map(|lines| lines.iter().map(|it| i128::from(it.cost)).sum::<i128>());
        let cost = within(costs.iter().map(|it| it.1).sum(), totals[1] - totals[0]);
        let cost = if recursive == [0; 2] {
            cost
        } else {
            within(cost as f64, self.total_change(function))
        };
        let (kind, callee, entries) = (Kind::Calls, Some(callee), sides.map(|it| it.entries));
        (cost as f64 * direction > 0.0).then_some(Reason {
            kind,
            function,
            callee,
            counts,
            entries,
            cost,
            line,
        })
    }

    fn total_change(&self, function: &str) -> i128 {
        self.functions.iter().find(|it| it.name == function).map_or(0, |it| it.total.delta())
    }
}

fn entries_reason<'a>(function: &'a FunctionChange, sides: [&Caller; 2]) -> Option<Reason<'a>> {
    let (counts, entries) = (sides.map(|it| it.uncalled), sides.map(|it| it.entries));
    let (total, calls) = if counts[1] > counts[0] {
        (function.total.new, entries[1])
    } else {
        (function.total.base, entries[0])
    };
    let estimate = (counts[1] as f64 - counts[0] as f64) * total as f64 / calls.max(1) as f64;
    let (kind, cost) = (Kind::Entries, within(estimate, function.total.delta()));
    let reason =
        Reason { kind, function: &function.name, callee: None, counts, entries, cost, line: None };
    function.total.is_significant().then_some(reason)
}

/// An estimate of a change, cut to the change that was counted, because calls differ in their cost.
fn within(estimate: f64, counted: i128) -> i128 {
    (estimate.round() as i128).clamp(counted.min(0), counted.max(0))
}

/// The calls that `function` gets from `callee` or from a function that `callee` calls.
fn calls_back(callers: &BTreeMap<String, Caller>, callee: &str, function: &str) -> u64 {
    let further =
        callers.get(callee).into_iter().flat_map(|it| it.callees.keys().map(String::as_str));
    let near = BTreeSet::from_iter(further.filter(|_| callee != function).chain([callee]));
    let calls =
        near.into_iter().filter_map(|name| Some(calls_of(lines_of(callers.get(name)?, function))));
    calls.fold(0, u64::saturating_add)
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
