//! Gives the *reasons* for a change of the work, each with its line and its call path: which function
//! now calls another more often, and which does more on each entry.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::lines::{Line, UNKNOWN_LINE, is_edited, paired};
use super::measurement::PhaseFigures;
use super::phase::{FunctionChange, PhaseChange};
use super::reason::{Kind, Reason};
use super::work::{INTERRUPTS, ROOTS, Rate};
use crate::support::printable;

const MOST_REASONS: usize = 5;
/// A reason is left out if the largest, or the work's change, is this many times as large.
const NOTABLE_RATIO: f64 = 20.0;

/// A function whose own lines grew by this share of a reason is named beside it.
const MOST_OF_A_REASON: RangeInclusive<f64> = 0.8..=1.2;

impl PhaseChange {
    /// The largest reasons, starting with those in the direction of the work's change.
    pub fn reasons(&self) -> Vec<Reason<'_>> {
        let Some(work) = &self.work else { return Vec::new() };
        let (size, bound) =
            (|rate: &Rate| rate.change.abs(), self.base.error.saturating_add(self.new.error));
        let change = work.work.beyond(work.work.error).abs() as f64;
        let least =
            (work.causes.iter().map(size).fold(change, f64::max) / NOTABLE_RATIO).max(bound as f64);
        let notable = work.causes.iter().filter(|it| size(it) >= least);
        let largest = notable.sorted_by(|a, b| size(b).total_cmp(&size(a))).take(MOST_REASONS);
        let reasons = largest.map(|rate| self.reason(rate));
        reasons.sorted_by_key(|it| it.cost.signum() != work.work.delta().signum()).collect()
    }

    /// The largest reason in the direction of the work's change, as a clause that ends in its line.
    pub fn cause(&self) -> Option<String> {
        let direction = self.work.as_ref()?.work.delta().signum();
        let first = self.reasons().into_iter().find(|it| it.cost.signum() == direction)?;
        let place = first.place().map(|place| format!(", at {place}")).unwrap_or_default();
        let bulk = self.bulk_of(&first).map(|name| format!(", with most of that in {name}"));
        Some(printable(&(first.clause(str::to_owned) + &place + &bulk.unwrap_or_default())).into())
    }

    /// The function whose own lines have most of a reason's cost, if the reason does not name it. It can
    /// lie deep beneath a call, or be inlined.
    fn bulk_of(&self, reason: &Reason) -> Option<&str> {
        let share = |it: &&FunctionChange| {
            it.self_cost.beyond(it.self_cost.error) as f64 / reason.cost as f64
        };
        let main = self
            .functions
            .iter()
            .filter(|it| MOST_OF_A_REASON.contains(&share(it)))
            .filter(|it| self.work_beneath(reason, &it.name) >= *MOST_OF_A_REASON.start())
            .max_by(|a, b| share(a).total_cmp(&share(b)))?;
        Some(&*main.name).filter(|&name| name != reason.callee.unwrap_or(reason.function))
    }

    /// The share of a reason that the change in a function's work can explain, if the function runs
    /// beneath the reason. A function's cost alone cannot tell, because it includes waiting.
    fn work_beneath(&self, reason: &Reason, function: &str) -> f64 {
        let top = self.frame_name(reason.callee.unwrap_or(reason.function));
        let paths = self.paths_to(function).into_keys().filter(|it| it.contains(&&*top));
        // An inlined function's work is counted in the function that it was inlined into.
        let hosts = paths
            .filter_map(|it| it.into_iter().chain([function]).rfind(|it| self.was_entered(it)));
        let change = |host: &str| {
            let own = |side: &PhaseFigures| side.work.as_ref().map_or(0.0, |it| it.own_of(host));
            own(&self.new) - own(&self.base)
        };
        hosts.unique().map(change).sum::<f64>() / reason.cost as f64
    }

    fn was_entered(&self, function: &str) -> bool {
        self.new.callers.get(function).is_some_and(|it| it.entries > 0)
    }

    /// A sentence on where the cause must lie, if no code that ran was edited.
    pub fn cause_outside_code(&self) -> Option<&'static str> {
        let work = self.work.as_ref().filter(|it| !it.has_edits)?;
        // The digests of the code miss a constant that looks like an address, so the source is compared too.
        let mut sources =
            self.new.lines.iter().filter_map(|(name, new)| Some([self.base.lines.get(name)?, new]));
        (!sources.any(|[base, new]| is_edited(base, new))).then_some(match work.has_moved {
            true => "No code that ran has changed, but the layout has, so the cause lies in addresses or in data, such as the alignment of a string or the size of a table",
            false => "No code that ran has changed, so the cause lies in data or in code that no ELF holds",
        })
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
        let is_direct = |callers: &[&str]| {
            callers.iter().copied().rfind(|it| self.was_entered(it)) == Some(&*blamed)
        };
        let paths = self.paths_to(last).into_iter().filter(|(callers, weights)| {
            shift(*weights) > 0 && (last == reason.function || callers.contains(&&*blamed))
        });
        let best = paths.max_by_key(|(callers, weights)| {
            (reason.callee.is_some() && is_direct(callers), shift(*weights))
        });
        best.map(|(callers, _)| [callers, vec![last]].concat()).unwrap_or_default()
    }

    fn reason<'a>(&'a self, rate: &'a Rate) -> Reason<'a> {
        let (kind, function, callee) = match (&*rate.function, rate.callee.as_deref()) {
            (INTERRUPTS | ROOTS, Some(entered)) => (Kind::Entries, entered, None),
            (function, None) => (Kind::Own, function, None),
            (function, callee) => (Kind::Calls, function, callee),
        };
        let [counts, entries] =
            [rate.counts, rate.entries].map(|pair| pair.map(|it| it.round() as u64));
        let line = if kind == Kind::Entries { None } else { self.line_of(rate) };
        Reason {
            kind,
            function,
            callee,
            counts,
            entries,
            is_paced: rate.is_paced,
            cost: rate.change.round() as i128,
            line,
        }
    }

    /// The new side's line whose share of the rate changed most. Lines are those of each side's first run.
    fn line_of<'a>(&'a self, rate: &Rate) -> Option<&'a Line> {
        let Rate { function, callee, change, is_edited, .. } = rate;
        let sides = [&self.base, &self.new];
        let lines = sides.map(|side| match callee {
            Some(callee) => {
                Some(side.callers.get(function)?.callees.get(callee).map_or(&[][..], Vec::as_slice))
            }
            None => side.lines.get(function).map(Vec::as_slice),
        });
        let [Some(base), Some(new)] = lines else {
            return lines[1].filter(|it| it.len() == 1)?.first();
        };
        let entries = sides.map(|side| side.callers.get(function).map_or(0, |it| it.entries));
        let count = |line: Option<&Line>| {
            line.map_or(0, |it| if callee.is_some() { it.calls } else { it.cost })
        };
        let changes = paired([base, new]).into_iter().map(|pair| {
            // A call that an edit added comes first, as the schedule can move the other calls by more.
            let is_added = *is_edited && callee.is_some() && pair[0].is_none();
            (pair[1], is_added, excess(pair.map(count), entries) * change.signum())
        });
        let (line, ..) = changes
            .filter(|it| it.2 > 0.0)
            .max_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2)))?;
        // Without their text, one of several calling lines cannot be matched with its counterpart.
        line.filter(|it| callee.is_none() || it.digest != UNKNOWN_LINE || new.len() == 1)
    }
}

/// The part of a count's change that does not follow from a change in its function's entries.
fn excess(counts: [u64; 2], entries: [u64; 2]) -> f64 {
    let ([base, new], [before, after]) = (counts.map(|it| it as f64), entries.map(|it| it as f64));
    let expected = if entries.contains(&0) { base } else { base * after / before };
    // A recursion's entries grow with its calls, so a small part of the plain change always counts.
    new - expected + (new - base) / 1000.0
}
