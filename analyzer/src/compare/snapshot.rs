//! The figures of one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use qperf_format::settings::Event;
use serde::{Deserialize, Serialize};

use crate::run::{Ending, Run};
use crate::window::Trigger;
use crate::{Error, Options, Profile, Selection, View};

/// The most by which a console marker cuts exact counts late.
const MARKER_ERROR: u64 = 1000;

/// How the figures were measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method {
    pub arch: String,
    pub event: String,
    pub unit: String,
    pub qemu: String,
    /// What one sample weighs, or zero if every occurrence is one.
    pub period: u64,
    pub exact: bool,
    pub deterministic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    pub own: u64,
    pub self_cost: u64,
    pub total: u64,
}

/// A phase, or the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    pub total: u64,
    /// The most by which `total` can be off.
    pub error: u64,
    /// A function that costs less than this in total may be left out.
    pub floor: u64,
    pub functions: BTreeMap<String, Costs>,
    /// In folded form. A baseline has none.
    pub stacks: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// A folded file does not say.
    pub method: Option<Method>,
    /// The whole run, and the phases that it had.
    pub parts: BTreeMap<String, Part>,
    /// The guest's own figures.
    pub metrics: BTreeMap<String, u64>,
    /// Why the figures may be too low, which would pass for a speed-up.
    pub flaw: Option<String>,
}

impl Snapshot {
    pub const WHOLE: &str = "run";
    pub const WORKLOAD: &str = "workload";

    /// A run folder, a baseline or a folded file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.is_dir() {
            return Self::read(path);
        }
        let run = Run::open(path)?;
        Ok(Self::of_run(&Profile::of_run(&run, &[], &Options::default())?, &run))
    }

    pub fn of_run(profile: &Profile, run: &Run) -> Self {
        let phases = profile.parts().into_iter().filter(|_| profile.window.has_workload());
        let views = phases.chain([Selection::Whole]).map(|selection| profile.view(selection));
        let is_cut_short = match run.end.reason {
            Ending::GuestExited | Ending::Stopped => false,
            Ending::QemuFailed | Ending::FailurePattern | Ending::DiskFull => true,
            _ => profile.window.stop.is_none(),
        };
        let flaw =
            (profile.window.outstanding().map(|missing| format!("{missing} never appeared")))
                .or(is_cut_short.then(|| run.end.description.clone()))
                .or((!profile.is_whole).then(|| "its recording is incomplete".into()));
        Self {
            method: Some(Method {
                arch: profile.header.settings.arch.name.into(),
                event: profile.header.settings.event.name(),
                unit: profile.unit().into(),
                qemu: run.qemu_version.clone(),
                period: sample_weight(profile),
                exact: profile.view(Selection::Whole).is_exact(),
                deterministic: run.deterministic,
            }),
            parts: views.map(|view| (view.selection.name().into(), Part::of_view(&view))).collect(),
            metrics: profile.metrics.clone(),
            flaw,
        }
    }

    /// The workload if there is one, and otherwise the whole run.
    pub fn main_part(&self) -> &'static str {
        if self.parts.contains_key(Self::WORKLOAD) { Self::WORKLOAD } else { Self::WHOLE }
    }

    /// The function with this name, or the only one whose path ends in it.
    pub fn find_function(&self, part: &str, wanted: &str) -> Result<&str, Vec<&str>> {
        let names = || {
            self.parts
                .get(part)
                .into_iter()
                .flat_map(|part| part.functions.keys().map(String::as_str))
        };
        let ending = format!("::{wanted}");
        let candidates: Vec<_> = names().filter(|name| name.ends_with(&ending)).collect();
        match (names().find(|&name| name == wanted), &candidates[..]) {
            (Some(name), _) | (None, &[name]) => Ok(name),
            (None, []) => Err(crate::advice::nearest(wanted, names())),
            _ => Err(candidates),
        }
    }

    /// What its `stack.folded` would give, for comparing with a folded file.
    pub(super) fn as_folded(&self) -> Self {
        let Part { stacks, .. } = &self.parts[self.main_part()];
        Self { flaw: self.flaw.clone(), ..Self::of_stacks(stacks.clone()) }
    }

    pub(super) fn of_stacks(stacks: BTreeMap<String, u64>) -> Self {
        let mut functions = BTreeMap::<String, Costs>::new();
        for (stack, &weight) in &stacks {
            for name in stack.split(';').collect::<BTreeSet<_>>() {
                functions.entry(name.into()).or_default().total += weight;
            }
            let leaf =
                functions.entry(stack.rsplit(';').next().unwrap_or_default().into()).or_default();
            leaf.own += weight;
            leaf.self_cost += weight;
        }
        let part = Part { total: stacks.values().sum(), functions, stacks, ..Part::default() };
        Self {
            method: None,
            parts: [(Self::WHOLE.into(), part)].into(),
            metrics: BTreeMap::new(),
            flaw: None,
        }
    }
}

/// Three standard deviations.
pub(super) fn sampling_error(variance: f64) -> u64 {
    (3.0 * variance.sqrt()) as u64
}

/// Where calls weigh their arguments, the heavy samples decide the error, so they count for more.
fn sample_weight(profile: &Profile) -> u64 {
    let settings = &profile.header.settings;
    match settings.event {
        _ if profile.samples_everything() => 0,
        Event::Call { weight: Some(_), .. } => {
            let amounts = || {
                profile
                    .samples
                    .iter()
                    .map(|(_, amount)| (amount.samples as f64, amount.weight as f64))
            };
            let squares: f64 = amounts().map(|(samples, weight)| weight * weight / samples).sum();
            (squares / amounts().map(|(_, weight)| weight).sum::<f64>()) as u64
        }
        _ => settings.period,
    }
}

impl Part {
    fn of_view(view: &View) -> Self {
        let profile = view.profile;
        let boundaries = [&profile.window.start, &profile.window.stop].into_iter().flatten();
        let is_cut_by_text = boundaries
            .into_iter()
            .any(|b| !matches!(b.trigger, Trigger::Hook | Trigger::Function(_)));
        let cpus =
            profile.samples.iter().map(|(key, _)| key.cpu).collect::<BTreeSet<_>>().len().max(1)
                as u64;
        let error = match view.is_exact() {
            true if view.has_counts() && is_cut_by_text && view.selection != Selection::Whole => {
                MARKER_ERROR * cpus
            }
            true => 0,
            false
                if matches!(profile.header.settings.event, Event::Call { weight: Some(_), .. }) =>
            {
                sampling_error(view.total() as f64 * sample_weight(profile) as f64)
            }
            // Each vCPU has one sample in every period, so only a phase's two ends are uncertain.
            false => 2 * cpus * profile.header.settings.period,
        };
        let functions = view.costs().into_iter().map(|(id, cost)| {
            (
                profile.sites.full_name(id).into(),
                Costs { own: cost.own, self_cost: cost.self_cost, total: cost.total },
            )
        });
        Self {
            total: view.total(),
            error,
            floor: 0,
            functions: functions.collect(),
            stacks: view.folded_stacks(),
        }
    }
}
