//! What changed in one phase of one event, function by function.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::snapshot::{Costs, Method, PhaseFigures, sampling_error};
use super::statistics::{Confidence, Scatter, schedule_error};
use crate::output::folded_name;
use crate::query::SymbolStyle;

/// Which of a function's figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cost {
    #[default]
    Own,
    #[serde(rename = "self")]
    Itself,
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    Added,
    Removed,
}

#[derive(Debug)]
pub struct FunctionChange {
    pub name: String,
    pub presence: Presence,
    pub own: Change,
    pub self_cost: Change,
    pub total: Change,
}

#[derive(Debug)]
pub struct PhaseChange {
    pub name: String,
    pub total: Change,
    /// Every function of either side, the largest cause of the total's change first.
    pub functions: Vec<FunctionChange>,
    pub(super) base: PhaseFigures,
    pub(super) new: PhaseFigures,
    /// What one sample weighs on each side, or zero where that is not known.
    pub(super) periods: [f64; 2],
    pub(super) is_exact: bool,
    /// How the stacks spell names.
    style: SymbolStyle,
}

/// The base or the new run, as it is compared.
pub(super) struct Side {
    figures: PhaseFigures,
    /// What one sample weighs, or zero where that is not known.
    period: f64,
    is_exact: bool,
    schedules: u32,
}

impl FunctionChange {
    /// Stacks are of one schedule, so they show a change only if schedules cannot have made it.
    pub(super) fn is_steady(&self) -> bool {
        self.total.schedule_error == 0 || self.total.is_significant()
    }
}

impl Side {
    pub fn new(figures: &PhaseFigures, method: Option<&Method>, scale: f64) -> Self {
        let mut figures = figures.clone();
        if scale != 1.0 {
            let costs = figures
                .functions
                .values_mut()
                .chain(figures.deviations.functions.values_mut())
                .flat_map(|Costs { own, self_cost, total }| [own, self_cost, total]);
            let lines = figures.lines.values_mut().flatten().map(|line| &mut line.cost);
            for figure in costs.chain(figures.stacks.values_mut()).chain(lines).chain([
                &mut figures.stack_floor,
                &mut figures.total,
                &mut figures.error,
                &mut figures.floor,
                &mut figures.deviations.total,
            ]) {
                *figure = (*figure as f64 * scale).round() as u64;
            }
        }
        let (period, is_exact) = method.map_or((0, false), |method| (method.period, method.exact));
        let schedules = method.map_or(1, |method| method.schedules);
        Self { figures, period: period as f64 * scale, is_exact, schedules }
    }

    fn scatter(&self, deviation: u64) -> Scatter {
        Scatter { deviation, schedules: self.schedules }
    }
}

impl PhaseChange {
    pub fn function(&self, name: &str, cost: Cost) -> Option<Change> {
        let function = self.functions.iter().find(|function| function.name == name)?;
        Some(match cost {
            Cost::Own => function.own,
            Cost::Itself => function.self_cost,
            Cost::Total => function.total,
        })
    }

    pub(super) fn new(name: &str, [base, new]: [Side; 2], style: SymbolStyle) -> Self {
        let sides = [&base, &new];
        let cut_error = base.figures.error.saturating_add(new.figures.error);
        let scatter = sides.map(|side| side.scatter(side.figures.deviations.total));
        let total = Change::new(
            sides.map(|side| side.figures.total),
            cut_error,
            schedule_error(scatter, Confidence::Single),
        );
        let names: BTreeSet<_> =
            base.figures.functions.keys().chain(new.figures.functions.keys()).collect();
        let compare = |name: &String| {
            let [before, after] = sides.map(|side| side.figures.functions.get(name).copied());
            // A function that a baseline left out cost anything up to its floor.
            let unknown = before
                .map_or(base.figures.floor, |_| 0)
                .saturating_add(after.map_or(new.figures.floor, |_| 0));
            let change = |figure: fn(Costs) -> u64, is_exact: bool| {
                let [old, now] = [before, after].map(|costs| costs.map_or(0, figure));
                let variance = old as f64 * base.period + now as f64 * new.period;
                let error = if is_exact { cut_error } else { sampling_error(variance) };
                let scatter = sides.map(|side| {
                    let deviations = side.figures.deviations.functions.get(name);
                    side.scatter(deviations.copied().map_or(0, figure))
                });
                let spread = schedule_error(scatter, Confidence::OneOfMany);
                Change::new([old, now], error.saturating_add(unknown), spread)
            };
            let total = change(|costs| costs.total, false);
            let own = change(|costs| costs.own, new.is_exact);
            let presence = match (before, after) {
                _ if !own.is_significant() && !total.is_significant() => Presence::Both,
                (None, _) => Presence::Added,
                (_, None) => Presence::Removed,
                _ => Presence::Both,
            };
            FunctionChange {
                name: name.clone(),
                presence,
                own,
                self_cost: change(|c| c.self_cost, new.is_exact),
                total,
            }
        };
        let mut functions: Vec<_> = names.into_iter().map(compare).collect();
        // A total that schedules alone may have moved does not say which way the code went.
        let trend = match total.is_significant() || total.schedule_error == 0 {
            true => total.delta(),
            false => functions.iter().map(|function| firm_delta(function.own)).sum(),
        };
        let direction = if trend < 0 { 1 } else { -1 };
        functions.sort_by_key(|function| {
            (!function.own.is_significant(), direction * firm_delta(function.own))
        });
        let (periods, is_exact) = ([base.period, new.period], new.is_exact);
        let (base, new) = (base.figures, new.figures);
        Self { name: name.into(), total, functions, base, new, periods, is_exact, style }
    }

    /// Where the spread between schedules hides what the total did: by how much its functions surely
    /// grew, less what they surely shrank. Each counts with its change beyond its own error.
    pub fn hidden_growth(&self) -> u64 {
        if self.total.schedule_error == 0 || self.total.is_significant() {
            return 0;
        }
        let changes = self.functions.iter().map(|it| beyond(it.own, it.own.error));
        changes.sum::<i128>().clamp(0, u64::MAX.into()) as u64
    }

    /// The functions whose own cost moved most, in the order of `functions`, and how many more moved.
    pub fn causes(&self, count: usize) -> (Vec<&FunctionChange>, usize) {
        let mut moved: Vec<_> = self
            .functions
            .iter()
            .filter(|function| function.own.is_significant())
            .enumerate()
            .collect();
        let more = moved.len().saturating_sub(count);
        moved.sort_by_key(|&(index, function)| (index > 0, -firm_delta(function.own).abs()));
        moved.truncate(count);
        moved.sort_by_key(|&(index, _)| index);
        (moved.into_iter().map(|(_, function)| function).collect(), more)
    }

    /// A function's name as the stacks have it.
    pub(super) fn frame_name(&self, function: &str) -> String {
        folded_name(&self.style.apply(function))
    }
}

/// The part of a change that schedules cannot have made. Ranking by it keeps a function that swings
/// widely from coming before one that surely changed.
fn firm_delta(change: Change) -> i128 {
    beyond(change, change.schedule_error)
}

fn beyond(change: Change, error: u64) -> i128 {
    let delta = change.delta();
    delta.signum() * (delta.abs() - i128::from(error)).max(0)
}
