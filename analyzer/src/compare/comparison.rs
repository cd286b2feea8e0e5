//! What changed between two snapshots, and whether the measurement can tell.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::snapshot::{Costs, Method, Part, sampling_error};
use crate::Error;
use crate::output::grouped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub base: u64,
    pub new: u64,
    /// The largest difference that the measurement alone could make.
    pub error: u64,
}

impl Change {
    pub fn delta(self) -> i128 {
        i128::from(self.new) - i128::from(self.base)
    }

    /// `None` if there was nothing before.
    pub fn percent(self) -> Option<f64> {
        (self.base > 0).then(|| self.delta() as f64 * 100.0 / self.base as f64)
    }

    pub fn is_significant(self) -> bool {
        self.new.abs_diff(self.base) > self.error
    }

    pub fn grew_by_more_than(self, amount: f64) -> bool {
        self.is_significant() && self.delta() as f64 > amount
    }

    pub fn amount_for(self, percent: f64) -> f64 {
        self.base as f64 * percent / 100.0
    }

    /// As in "+1,200 (+0.20%)".
    pub fn describe(self) -> String {
        let sign = if self.new < self.base { "-" } else { "+" };
        let amount = format!("{sign}{}", grouped(self.new.abs_diff(self.base)));
        match self.percent() {
            _ if self.new == self.base => "no change".into(),
            Some(percent) if percent.abs() < 0.1 => format!("{amount} ({percent:+.4}%)"),
            Some(percent) => format!("{amount} ({percent:+.2}%)"),
            None => amount,
        }
    }

    /// The same, and says so if it may be no change at all.
    pub fn describe_with_doubt(self) -> String {
        let is_doubtful = self.new != self.base && !self.is_significant();
        self.describe() + if is_doubtful { ", within sampling error" } else { "" }
    }
}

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
    pub(super) base: Part,
    pub(super) new: Part,
}

#[derive(Debug)]
pub struct Comparison {
    pub unit: String,
    pub is_normalized: bool,
    /// The phases that both sides have, the main one first.
    pub phases: Vec<PhaseChange>,
    /// The guest's figures that both sides have.
    pub metrics: BTreeMap<String, Change>,
    pub warnings: Vec<String>,
    /// Why a limit must not be judged on it.
    pub flaws: Vec<String>,
}

impl Comparison {
    /// With `normalize`, each of the base's phases is scaled to the new one's total.
    pub fn new(base: &Snapshot, new: &Snapshot, normalize: bool) -> Result<Self, Error> {
        let (Some(old), Some(now)) = (&base.method, &new.method) else {
            if [base, new]
                .iter()
                .any(|side| side.method.is_some() && side.parts[side.main_part()].stacks.is_empty())
            {
                return Err(Error::Incomparable(
                    "one is a folded file, and the other holds no stacks".into(),
                ));
            }
            return Ok(Self::of(&base.as_folded(), &new.as_folded(), normalize));
        };
        let counting = |method: &Method| if method.exact { "exact counts" } else { "samples" };
        for (what, before, after, cure) in [
            (
                "architectures",
                old.arch.as_str(),
                now.arch.as_str(),
                "compare runs of one architecture",
            ),
            ("events", &old.event, &now.event, "record both with one --event"),
            (
                "kinds of figures",
                counting(old),
                counting(now),
                "record both with --exact, or both without",
            ),
        ] {
            if before != after {
                return Err(Error::Incomparable(format!(
                    "they have different {what}, {before} and {after}; {cure}"
                )));
            }
        }
        let mut comparison = Self { unit: now.unit.clone(), ..Self::of(base, new, normalize) };
        if old.qemu != now.qemu {
            let (old, now) = (&old.qemu, &now.qemu);
            comparison.warnings.push(format!(
                "the runs used QEMU {old} and {now}, whose devices and firmware may differ"
            ));
        }
        if !(old.deterministic && now.deterministic) {
            let warning = "without --deterministic, runs also vary by themselves, which the sampling error leaves out";
            comparison.warnings.push(warning.into());
        }
        Ok(comparison)
    }

    pub fn main(&self) -> &PhaseChange {
        &self.phases[0]
    }

    pub fn phase(&self, name: &str) -> Option<&PhaseChange> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    fn of(base: &Snapshot, new: &Snapshot, is_normalized: bool) -> Self {
        let compare = |name: &str| {
            let (before, after) = (base.parts.get(name)?, new.parts.get(name)?);
            let scale =
                if is_normalized { after.total as f64 / before.total.max(1) as f64 } else { 1.0 };
            let sides = [Side::new(before, base, scale), Side::new(after, new, 1.0)];
            Some(PhaseChange::new(name, sides))
        };
        let flaw = |side, snapshot: &Snapshot| {
            Some(format!("the {side} run is not whole: {}", snapshot.flaw.as_ref()?))
        };
        let lopsided = (base.main_part() != new.main_part())
            .then(|| "only one of the runs has a workload phase".into());
        let flaws: Vec<_> =
            [flaw("base", base), flaw("new", new), lopsided].into_iter().flatten().collect();
        let metric = |(name, &base): (&String, &u64)| {
            Some((name.clone(), Change { base, new: *new.metrics.get(name)?, error: 0 }))
        };
        let names = |side: &Snapshot| side.metrics.keys().cloned().collect::<BTreeSet<_>>();
        let one_sided = Vec::from_iter(&names(base) ^ &names(new));
        let one_sided = (!one_sided.is_empty()).then(|| {
            format!(
                "only one run has the metric(s) {}",
                one_sided[..one_sided.len().min(5)].join(", ")
            )
        });
        Self {
            unit: "units".into(),
            is_normalized,
            phases: [Snapshot::WORKLOAD, "boot", "post", Snapshot::WHOLE]
                .into_iter()
                .filter_map(compare)
                .collect(),
            metrics: base.metrics.iter().filter_map(metric).collect(),
            warnings: flaws.iter().cloned().chain(one_sided).collect(),
            flaws,
        }
    }
}

struct Side {
    part: Part,
    /// What one sample weighs, or zero where that is not known.
    period: f64,
    is_exact: bool,
}

impl Side {
    fn new(part: &Part, snapshot: &Snapshot, scale: f64) -> Self {
        let mut part = part.clone();
        if scale != 1.0 {
            let costs = part
                .functions
                .values_mut()
                .flat_map(|Costs { own, self_cost, total }| [own, self_cost, total]);
            for figure in costs.chain(part.stacks.values_mut()).chain([
                &mut part.total,
                &mut part.error,
                &mut part.floor,
            ]) {
                *figure = (*figure as f64 * scale).round() as u64;
            }
        }
        let (period, is_exact) =
            snapshot.method.as_ref().map_or((0, false), |method| (method.period, method.exact));
        Self { part, period: period as f64 * scale, is_exact }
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

    fn new(name: &str, [base, new]: [Side; 2]) -> Self {
        let total = Change {
            base: base.part.total,
            new: new.part.total,
            error: base.part.error.saturating_add(new.part.error),
        };
        let names: BTreeSet<_> =
            base.part.functions.keys().chain(new.part.functions.keys()).collect();
        let compare = |name: &String| {
            let [before, after] = [&base, &new].map(|side| side.part.functions.get(name).copied());
            // A function that a baseline left out cost anything up to its floor.
            let unknown = before
                .map_or(base.part.floor, |_| 0)
                .saturating_add(after.map_or(new.part.floor, |_| 0));
            let change = |figure: fn(Costs) -> u64, is_exact: bool| {
                let [old, now] = [before, after].map(|costs| costs.map_or(0, figure));
                let variance = old as f64 * base.period + now as f64 * new.period;
                let error = if is_exact { total.error } else { sampling_error(variance) };
                Change { base: old, new: now, error: error.saturating_add(unknown) }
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
        let direction = if total.delta() < 0 { 1 } else { -1 };
        functions.sort_by_key(|function| {
            (!function.own.is_significant(), direction * function.own.delta())
        });
        Self { name: name.into(), total, functions, base: base.part, new: new.part }
    }
}
