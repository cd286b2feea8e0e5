//! Where in a function a change arose, and through which calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call_tree::{CallTree, Stacks};
use super::change::Change;
use super::lines::{Line, paired};
use super::measurement::PhaseFigures;
use super::phase::{FunctionChange, PhaseChange};
use super::statistics::sampling_error;
use crate::support::place_of;

/// How many of a phase's causes are shown with their paths.
pub const CAUSES_SHOWN: usize = 8;
const NOTABLE_RATIO: u64 = 20;

pub struct LineChange<'a> {
    /// As the new run has it, or else the base.
    pub line: &'a Line,
    pub is_gone: bool,
    pub change: Change,
}

impl LineChange<'_> {
    pub fn place(&self) -> String {
        match &self.line.place {
            _ if self.is_gone => "[gone]".into(),
            Some((file, line)) => place_of(file, *line),
            None => format!("line +{}", self.line.offset),
        }
    }
}

impl PhaseChange {
    /// A function's lines in the order of the source. There are none unless both sides have them.
    pub(super) fn lines(&self, function: &FunctionChange) -> Vec<LineChange<'_>> {
        let name = &function.name;
        let [Some(base), Some(new)] = [&self.base, &self.new].map(|side| {
            let lines = side.lines.get(name).map(Vec::as_slice);
            lines.or((!side.functions.contains_key(name)).then_some(&[]))
        }) else {
            return Vec::new();
        };
        let unknown =
            [&self.base, &self.new].into_iter().filter(|it| !it.functions.contains_key(name));
        let unknown = unknown.map(|side| side.floor).fold(0, u64::saturating_add);
        // Lines are of the first schedule, so any of them may hold all of the function's spread.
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
            Some(LineChange {
                line: after.or(before)?,
                is_gone: after.is_none(),
                change: change(pair),
            })
        });
        pairs.collect()
    }

    /// Those that surely changed. The one that did most as the function did comes first.
    pub(super) fn changed_lines(&self, function: &FunctionChange) -> Vec<LineChange<'_>> {
        let direction = if function.own.delta() < 0 { -1 } else { 1 };
        let mut lines = self.lines(function);
        lines.retain(|line| line.change.is_significant());
        lines.sort_by_key(|line| Reverse(direction * line.change.delta()));
        lines
    }

    /// The least change in a function's counted cost that gets a colour. A few more timer ticks change
    /// many functions for sure, and would hide the cause.
    pub(super) fn least_notable(&self) -> u64 {
        let changes =
            self.causes(CAUSES_SHOWN).0.into_iter().map(|it| it.own.new.abs_diff(it.own.base));
        changes.max().unwrap_or(0) / NOTABLE_RATIO
    }

    /// The change of some stacks' weight.
    pub(super) fn sampled_change(&self, weights: [u64; 2]) -> Change {
        let unknown = if weights.contains(&0) { self.stack_floor() } else { 0 };
        Change::new(weights, self.sampling_error(weights).saturating_add(unknown), 0)
    }

    fn sampling_error(&self, [base, new]: [u64; 2]) -> u64 {
        sampling_error(base as f64 * self.periods[0] + new as f64 * self.periods[1])
    }

    pub(super) fn stack_floor(&self) -> u64 {
        self.base.stack_floor.max(self.new.stack_floor)
    }

    /// Whether a side has a cost and no stacks.
    pub(super) fn is_flat(&self) -> bool {
        [&self.base, &self.new].iter().any(|side| side.stacks.is_empty() && side.total.mean() > 0)
    }

    /// The stacks of both sides, cut off alike. If one has none, both get one for each function.
    pub(super) fn comparable_stacks(&self) -> [Stacks; 2] {
        let sides = [&self.base, &self.new];
        let flat = |own: fn(Change) -> u64| {
            let mut stacks = Stacks::new();
            for function in self.functions.iter().filter(|function| own(function.total) > 0) {
                let sum = stacks.entry(self.frame_name(&function.name)).or_default();
                *sum = sum.saturating_add(own(function.own));
            }
            stacks
        };
        let is_kept = |weights: [u64; 2]| {
            let least =
                |side: &PhaseFigures| if side.stack_floor > 0 { 1 } else { self.stack_floor() };
            weights.into_iter().zip(sides).any(|(weight, side)| weight >= least(side))
        };
        match self.stack_floor() {
            _ if self.is_flat() => [flat(|it| it.base), flat(|it| it.new)],
            0 => sides.map(|side| side.stacks.clone()),
            _ => CallTree::new(sides.map(|side| &side.stacks)).pruned(is_kept),
        }
    }

    /// The callers, outermost first, through which a function changed most; where the stacks are
    /// too coarse to show that, those through which it mostly runs.
    pub fn call_path(&self, function: &FunctionChange) -> Option<Vec<&str>> {
        let name = self.frame_name(&function.name);
        let mut paths = BTreeMap::<Vec<&str>, [u64; 2]>::new();
        for (side, figures) in [&self.base, &self.new].into_iter().enumerate() {
            for (stack, &weight) in figures.stacks.iter().filter(|(stack, _)| stack.contains(&name))
            {
                let frames: Vec<_> = stack.split(';').collect();
                if let Some(depth) = frames.iter().position(|&frame| frame == name) {
                    let sum = &mut paths.entry(frames[..depth].to_vec()).or_default()[side];
                    *sum = sum.saturating_add(weight);
                }
            }
        }
        let movement =
            |weights| function.own.delta().signum() * self.sampled_change(weights).delta();
        let most_moved = paths.iter().max_by_key(|&(_, &weights)| movement(weights));
        let shows_change = |&(_, &weights): &(_, &[u64; 2])| {
            let is_sure = movement(weights) > 0 && self.sampled_change(weights).is_significant();
            !self.is_flat() && (function.total.is_significant() || is_sure && function.is_steady())
        };
        let heaviest = || paths.iter().max_by_key(|(_, [base, new])| base.saturating_add(*new));
        most_moved.filter(shows_change).or_else(heaviest).map(|(path, _)| path.clone())
    }
}
