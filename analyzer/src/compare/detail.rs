//! Finds where a function's change arose: in which source lines, and through which callers. A
//! *cause* is a function whose own cost changed significantly.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call_tree::{paired_totals, pruned};
use super::change::Change;
use super::lines::{Line, paired};
use super::phase::{FunctionChange, PhaseChange};
use super::statistics::sampling_error;
use crate::support::{Stacks, file_and_line};

/// How many of a phase's causes are shown with their paths.
pub const CAUSES_SHOWN: usize = 8;
/// The flame graph leaves a change grey if the largest cause is this many times as large.
const NOTABLE_RATIO: u64 = 20;

pub struct LineChange<'a> {
    /// The line as the new run has it, or else as the base has it.
    pub line: &'a Line,
    pub is_gone: bool,
    pub change: Change,
}

impl LineChange<'_> {
    pub fn place(&self) -> String {
        match &self.line.place {
            _ if self.is_gone => "[gone]".into(),
            Some((file, line)) => file_and_line(file, *line),
            None => format!("line +{}", self.line.offset),
        }
    }
}

impl PhaseChange {
    /// A function's source lines, or none if the base or the new run has the function without lines.
    pub(super) fn lines(&self, function: &FunctionChange) -> Vec<LineChange<'_>> {
        let name = &function.name;
        let [Some(base), Some(new)] = [&self.base, &self.new].map(|side| {
            let lines = side.lines.get(name).map(Vec::as_slice);
            lines.or((!side.functions.contains_key(name)).then_some(&[]))
        }) else {
            return Vec::new();
        };
        // A baseline that lacks the function may have left it out, at any cost up to its floor.
        let unknown =
            [&self.base, &self.new].into_iter().filter(|it| !it.functions.contains_key(name));
        let unknown = unknown.map(|side| side.floor).fold(0, u64::saturating_add);
        // Lines come from the first run alone, so each may vary between runs as much as the function.
        let spread = function.own.schedule_error.max(function.self_cost.schedule_error);
        let change = |pair: [Option<&'_ Line>; 2]| {
            let costs = pair.map(|line| line.map_or(0, |line| line.cost));
            let error = match self.is_exact {
                true => self.base.error.saturating_add(self.new.error),
                false => self.sampling_error(costs),
            };
            Change::new(costs, error.saturating_add(unknown), spread)
        };
        let pairs = paired([base, new]).into_iter().filter_map(|pair @ [before, after]| {
            let (line, is_gone) = (after.or(before)?, after.is_none());
            Some(LineChange { line, is_gone, change: change(pair) })
        });
        pairs.collect()
    }

    /// The lines that changed significantly, starting with the largest change in the function's
    /// direction.
    pub(super) fn changed_lines(&self, function: &FunctionChange) -> Vec<LineChange<'_>> {
        let direction = if function.own.delta() < 0 { -1 } else { 1 };
        let mut lines = self.lines(function);
        lines.retain(|line| line.change.is_significant());
        lines.sort_by_key(|line| Reverse(direction * line.change.delta()));
        lines
    }

    /// The least change in a function's counted cost that gets a colour. A few more timer ticks
    /// change many functions significantly, and colouring all of those would hide the cause.
    pub(super) fn least_notable(&self) -> u64 {
        let changes = self.causes(CAUSES_SHOWN).into_iter().map(|it| it.own.size());
        changes.max().unwrap_or(0) / NOTABLE_RATIO
    }

    /// The change in the weight of some stacks. A weight of zero may be any weight that a baseline
    /// pruned.
    pub(super) fn sampled_change(&self, weights: [u64; 2]) -> Change {
        let unknown = if weights.contains(&0) { self.stack_floor() } else { 0 };
        Change::new(weights, self.sampling_error(weights).saturating_add(unknown), 0)
    }

    fn sampling_error(&self, [base, new]: [u64; 2]) -> u64 {
        sampling_error(base as f64 * self.periods[0] + new as f64 * self.periods[1])
    }

    pub(super) fn has_counted_stacks(&self) -> bool {
        self.is_exact && self.periods == [0.0; 2]
    }

    pub(super) fn stack_floor(&self) -> u64 {
        self.base.stack_floor.max(self.new.stack_floor)
    }

    /// Whether a side has a cost and no stacks.
    pub(super) fn is_flat(&self) -> bool {
        let sides = [&self.base, &self.new];
        sides.iter().any(|side| side.stacks.weights.is_empty() && side.total.mean() > 0)
    }

    /// The stacks of both sides, pruned in the same way. If a side has no stacks, both sides get a
    /// stack of one frame for each function.
    pub(super) fn comparable_stacks(&self) -> [Stacks; 2] {
        let sides = [&self.base, &self.new];
        let flat = |own: fn(Change) -> u64| {
            let mut stacks = Stacks::default();
            for function in self.functions.iter().filter(|function| own(function.total) > 0) {
                stacks.add([&*self.frame_name(&function.name)], own(function.own));
            }
            stacks
        };
        // A frame stays if a baseline kept it, or if it is heavy enough on a side with whole stacks.
        let least = sides.map(|side| if side.stack_floor > 0 { 1 } else { self.stack_floor() });
        let stacks = sides.map(|side| &side.stacks);
        let prune = |side: usize| {
            let totals = paired_totals(stacks, side);
            pruned(stacks[side], |row| totals[row][0] >= least[0] || totals[row][1] >= least[1])
        };
        match self.stack_floor() {
            _ if self.is_flat() => [flat(|it| it.base), flat(|it| it.new)],
            0 => stacks.map(Stacks::clone),
            _ => [prune(0), prune(1)],
        }
    }

    /// The callers, outermost first, through which a function changed most. If the samples are too
    /// few to show that, these are the callers through which the function mostly runs. Counted
    /// stacks give none if the change is among the frames that a side has left out.
    pub fn call_path(&self, function: &FunctionChange) -> Option<Vec<&str>> {
        let paths = self.paths_to(&function.name);
        let shift = |weights| function.own.delta().signum() * self.sampled_change(weights).delta();
        if self.has_counted_stacks() && !self.is_flat() {
            let clear = paths
                .iter()
                .filter(|it| shift(*it.1) > 0 && self.sampled_change(*it.1).is_significant());
            return clear.max_by_key(|it| shift(*it.1)).map(|(path, _)| path.clone());
        }
        let most_changed = paths.iter().max_by_key(|&(_, &weights)| shift(weights));
        let shows_change = |&(_, &weights): &(_, &[u64; 2])| {
            let is_clear = shift(weights) > 0 && self.sampled_change(weights).is_significant();
            !self.is_flat() && (function.total.is_significant() || is_clear && function.is_steady())
        };
        let heaviest = || paths.iter().max_by_key(|(_, [base, new])| base.saturating_add(*new));
        most_changed.filter(shows_change).or_else(heaviest).map(|(path, _)| path.clone())
    }

    /// Each list of a function's callers, with the function's total beneath them on both sides.
    pub(super) fn paths_to(&self, function: &str) -> BTreeMap<Vec<&str>, [u64; 2]> {
        let name = self.frame_name(function);
        let mut paths = BTreeMap::<Vec<&str>, [u64; 2]>::new();
        for (side, stacks) in [&self.base.stacks, &self.new.stacks].into_iter().enumerate() {
            let totals = stacks.totals();
            for row in stacks.table.rows().filter(|&row| stacks.name(row) == name) {
                let callers = stacks.path(stacks.table.parent(row));
                // Only the outermost call of a recursive function counts.
                if !callers.contains(&&*name) {
                    paths.entry(callers).or_default()[side] = totals[row];
                }
            }
        }
        paths
    }
}
