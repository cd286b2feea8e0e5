//! The headline figures that the terminal, `report.md` and `report.json` all show.

use itertools::Itertools;
use serde::Serialize;

use super::stats::Unresolved;
use crate::query::{FunctionCost, MAX_COUNTED_FRAMES, Profile, Selection, View};
use crate::run::Run;
use crate::suite::Units;
use crate::support::{OTHER, grouped, heaviest_first, percent, share};

/// The total and the hottest functions of one [`View`], which is a phase, the focus or the whole run.
#[derive(Serialize)]
pub struct Overview {
    pub name: String,
    pub samples: u64,
    pub total: u64,
    /// The `amount` and the `unit` of `--per`, and `total` for each unit.
    #[serde(flatten)]
    pub units: Option<Units>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_unit: Option<f64>,
    /// The cost that `--ignore` left out of `total`.
    pub ignored: u64,
    /// The part of `total` that only waited, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u64>,
    /// Whether `total` was counted, and not estimated from samples.
    pub exact: bool,
    pub percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_switches: Option<u64>,
    pub unresolved: Unresolved,
    pub hottest: Vec<FunctionCost>,
}

impl Overview {
    pub fn of(view: &View) -> Self {
        let total = view.total();
        let mut hottest = view.functions();
        hottest.retain(|function| function.own > 0);
        hottest.truncate(view.profile.options().top);
        Self {
            name: view.name(),
            units: view.units(),
            per_unit: view.units().map(|it| it.share_of(total)),
            samples: view.sample_count(),
            total,
            ignored: view.ignored(),
            waiting: view.waiting(),
            exact: view.is_exact(),
            percent: percent(total, view.profile.view(Selection::Whole).total()),
            task_switches: view.profile.task_switches(view.selection),
            unresolved: view.unresolved(),
            hottest,
        }
    }
}

/// A sentence on the cost that `--ignore` left out. `quote` escapes each function's name.
pub fn ignored_note(profile: &Profile, quote: impl Fn(&str) -> String) -> Option<String> {
    let names: Vec<_> = profile.ignored_names().iter().map(|name| quote(name)).collect();
    if names.is_empty() {
        return None;
    }
    let main = profile.view(profile.main_selection());
    let (names, unit, phase) = (names.join(", "), profile.unit(), main.name());
    let cost = grouped(main.ignored());
    let share = share(main.ignored(), main.ignored().saturating_add(main.total()));
    Some(format!("ignored in and beneath {names}: {cost} {unit}, or {share} of the {phase}"))
}

/// A sentence on how a view divides into work and waiting, if anything waited. `quote` escapes names.
pub fn waiting_note(view: &View, quote: impl Fn(&str) -> String) -> Option<String> {
    const LOOPS_SHOWN: usize = 3;
    const LEAST_SHARE: f64 = 0.001;
    let total = view.total();
    let waiting = view.waiting().filter(|&it| it as f64 > LEAST_SHARE * total as f64)?;
    let loops =
        view.waiting_by_loop().into_iter().map(|(id, it)| (view.profile.sites.label(id), it));
    let mut names =
        heaviest_first(loops).into_iter().take(LOOPS_SHOWN).map(|(name, _)| quote(name));
    let (work, share) = (grouped(total - waiting), share(waiting, total));
    Some(format!(
        "the {} is {work} instructions of work and {} of waiting ({share}), mostly in {}",
        if view.profile.benchmark_name().is_some() { "benchmark" } else { view.selection.name() },
        grouped(waiting),
        names.join(", ")
    ))
}

/// A sentence on what one unit of a view costs, if the view has an amount.
pub fn unit_note(view: &View, quote: impl Fn(&str) -> String) -> Option<String> {
    let (units, name, unit) = (view.units()?, quote(&view.name()), view.profile.unit());
    let (cost, amount) = (units.text_of(view.total()), grouped(units.amount));
    Some(format!(
        "the {name} costs {cost} {unit} per {}, for an amount of {amount}",
        quote(units.singular())
    ))
}

/// Caveats for the figures: that `--only` recorded a single phase, or that caches were simulated.
pub fn method_notes(profile: &Profile) -> Vec<String> {
    let only =
        profile.settings().only.map(|it| format!("only the phase {} was recorded", it.name()));
    only.into_iter().chain(profile.cache_model().as_deref().map(model_note)).collect()
}

/// A sentence on the frames that a view's stacks leave out, if there are any.
pub fn floor_note(view: &View) -> Option<String> {
    let floor = Some(view.function_stacks().floor).filter(|&it| it > 0)?;
    let [frames, floor] = [MAX_COUNTED_FRAMES as u64, floor].map(grouped);
    let (name, unit) = (view.name(), view.profile.unit());
    Some(format!(
        "the {name} has over {frames} frames, so graphs show those below {floor} {unit} as {OTHER}"
    ))
}

pub fn model_note(model: &str) -> String {
    format!("from a model, not from hardware: {model}")
}

/// What QEMU cost the host. A truncated recording gives only the wall time.
#[derive(Serialize)]
pub struct Usage {
    pub wall_seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
}

impl Usage {
    pub fn of(profile: &Profile, run: &Run) -> Self {
        let summary = profile.raw().contents.summary;
        Self {
            wall_seconds: run.end.seconds,
            cpu_seconds: summary.map(|summary| seconds(summary.cpu_micros)),
            peak_memory_bytes: summary.map(|summary| summary.peak_memory_bytes),
        }
    }
}

pub fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
