//! What changed between two snapshots.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::change::Change;
use super::description::describe;
use super::phase::{PhaseChange, Side};
use super::snapshot::{EventFigures, Method, Snapshot, WHOLE, WORKLOAD};
use super::statistics::{Confidence, Scatter, schedule_error};
use super::timed::is_in_phase;
use crate::query::{Options, SymbolStyle};
use crate::support::{Error, printable};

/// The most names that a warning lists.
const NAMES_SHOWN: usize = 5;

#[derive(Debug)]
pub struct EventChange {
    /// Folded files have an empty one.
    pub name: String,
    pub unit: String,
    /// Set if its figures come from the cache model.
    pub model: Option<String>,
    /// The phases that both sides have, the main one first.
    pub phases: Vec<PhaseChange>,
}

/// A limit that a comparison was held to.
#[derive(Debug, Serialize)]
pub struct JudgedLimit {
    #[serde(rename = "text")]
    pub words: String,
    #[serde(rename = "broken")]
    pub is_broken: bool,
}

#[derive(Debug)]
pub struct Comparison {
    /// What the sides are: a subject, and what holds for the base and for the new run.
    pub compared: Vec<(&'static str, [String; 2])>,
    /// Its files go into the new run's folder, so its page can link to the run's.
    pub is_beside_run: bool,
    pub is_normalized: bool,
    /// Over how many schedules the base's figures and the new ones are means.
    pub schedules: [u32; 2],
    /// The events that both sides have, in the new one's order. Never empty.
    pub events: Vec<EventChange>,
    /// The guest's figures that both sides have.
    pub metrics: BTreeMap<String, Change>,
    /// The same for traced calls, locks, traps and switches.
    pub timed: BTreeMap<String, Change>,
    pub warnings: Vec<String>,
    /// Why a limit must not be judged on it.
    pub flaws: Vec<String>,
}

impl Comparison {
    /// With `normalize`, each of the base's phases is scaled to the new one's total.
    pub fn new(base: &Snapshot, new: &Snapshot, normalize: bool) -> Result<Self, Error> {
        let firsts = [base, new].map(|side| &side.events[0]);
        let [Some(old), Some(now)] = firsts.map(|first| first.method.as_ref()) else {
            if firsts.iter().any(|first| first.method.is_some() && !first.main().has_whole_stacks())
            {
                let reason =
                    "one is a folded file, and the other holds no stacks, or only the larger ones";
                return Err(Error::Incomparable(reason.into()));
            }
            return Ok(Self::of(&base.as_folded(), &new.as_folded(), normalize));
        };
        check_alike(base, new, [old, now])?;
        let mut comparison = Self::of(base, new, normalize);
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
        comparison.warnings.extend(new.unshifted_warning().or(base.unshifted_warning()));
        Ok(comparison)
    }

    /// A sentence that says what the figures are, if schedules went into them.
    pub fn schedules_note(&self) -> Option<String> {
        let borrowed = "which is taken to vary as much";
        Some(match self.schedules {
            [0 | 1, 0 | 1] => return None,
            [base, new] if base == new => format!("Figures are means over {new} schedules."),
            [base, 0 | 1] => format!(
                "The base's figures are means over {base} schedules. The new run has one, {borrowed}."
            ),
            [0 | 1, new] => format!(
                "The new figures are means over {new} schedules. The base has one, {borrowed}."
            ),
            [base, new] => format!("Figures are means over {base} base and {new} new schedules."),
        })
    }

    /// If a side is a folded file, the one total that was compared, whatever the other side calls it.
    pub fn folded_total(&self) -> Option<&PhaseChange> {
        self.first().name.is_empty().then(|| self.main())
    }

    /// The event that the graphs show.
    pub fn first(&self) -> &EventChange {
        &self.events[0]
    }

    /// The first event's main phase.
    pub fn main(&self) -> &PhaseChange {
        self.first().main()
    }

    /// The main phase's timed figures that surely moved, those that did so by the largest factor first.
    pub fn moved_timed(&self) -> Vec<(&str, Change)> {
        let moved = self
            .timed
            .iter()
            .filter(|(name, it)| is_in_phase(name, &self.main().name) && it.is_significant());
        let mut moved = Vec::from_iter(moved.map(|(name, &change)| (name.as_str(), change)));
        let factor =
            |it: &Change| (it.base.max(it.new) as f64 + 1.0) / (it.base.min(it.new) as f64 + 1.0);
        moved.sort_by(|a, b| factor(&b.1).total_cmp(&factor(&a.1)));
        moved
    }

    pub fn event(&self, name: &str) -> Option<&EventChange> {
        self.events.iter().find(|event| event.name == name)
    }

    fn of(base: &Snapshot, new: &Snapshot, is_normalized: bool) -> Self {
        let flaw = |side, snapshot: &Snapshot| {
            Some(format!("the {side} run is not whole: {}", snapshot.flaw.as_ref()?))
        };
        let lopsided = (base.events[0].main_phase() != new.events[0].main_phase())
            .then(|| "only one of the runs has a workload phase".into());
        let flaws: Vec<_> =
            [flaw("base", base), flaw("new", new), lopsided].into_iter().flatten().collect();
        let one_sided = [
            one_sided("event", [base, new].map(event_names)),
            one_sided(
                "metric",
                [base, new].map(|it| it.metrics.keys().map(String::as_str).collect()),
            ),
        ];
        let filters = new.conditions.as_ref().and_then(|it| Options::of_flags(&it.filters).ok());
        let style = filters.map(|options| options.symbol_style).unwrap_or_default();
        Self {
            compared: describe([base, new]),
            is_beside_run: false,
            is_normalized,
            schedules: [base, new].map(Snapshot::schedules),
            events: pairs(base, new)
                .map(|pair| EventChange::new(pair, is_normalized, style))
                .collect(),
            metrics: named_changes([base, new], |it| [&it.metrics, &it.metric_deviations]),
            timed: named_changes([base, new], |it| [&it.timed, &it.timed_deviations]),
            warnings: flaws.iter().cloned().chain(one_sided.into_iter().flatten()).collect(),
            flaws,
        }
    }
}

impl EventChange {
    /// The workload if there is one, and otherwise the whole run.
    pub fn main(&self) -> &PhaseChange {
        &self.phases[0]
    }

    pub fn phase(&self, name: &str) -> Option<&PhaseChange> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    fn new([base, new]: [&EventFigures; 2], is_normalized: bool, style: SymbolStyle) -> Self {
        let compare = |name: &str| {
            let (before, after) = (base.phases.get(name)?, new.phases.get(name)?);
            let scale =
                if is_normalized { after.total as f64 / before.total.max(1) as f64 } else { 1.0 };
            let before = Side::new(before, base.method.as_ref(), scale);
            Some(PhaseChange::new(
                name,
                [before, Side::new(after, new.method.as_ref(), 1.0)],
                style,
            ))
        };
        Self {
            name: new.name().into(),
            unit: new.method.as_ref().map_or("units", |method| &method.unit).into(),
            model: new.method.as_ref().and_then(|method| method.model.clone()),
            phases: [WORKLOAD, "boot", "post", WHOLE].into_iter().filter_map(compare).collect(),
        }
    }
}

/// `of` gives a side's figures by name, and their deviations.
fn named_changes(
    sides: [&Snapshot; 2],
    of: fn(&Snapshot) -> [&BTreeMap<String, u64>; 2],
) -> BTreeMap<String, Change> {
    let [[base, _], [new, _]] = sides.map(of);
    let change = |(name, &before): (&String, &u64)| {
        let scatter = sides.map(|side| Scatter {
            deviation: of(side)[1].get(name).copied().unwrap_or(0),
            schedules: side.schedules(),
        });
        let spread = schedule_error(scatter, Confidence::Single);
        Some((name.clone(), Change::new([before, *new.get(name)?], 0, spread)))
    };
    base.iter().filter_map(change).collect()
}

/// Each event that both have, as the base and as the new one measured it.
fn pairs<'a>(base: &'a Snapshot, new: &'a Snapshot) -> impl Iterator<Item = [&'a EventFigures; 2]> {
    new.events.iter().filter_map(|after| {
        Some([base.events.iter().find(|before| before.name() == after.name())?, after])
    })
}

/// Refuses runs whose figures do not mean the same. The methods are those of their first events.
fn check_alike(base: &Snapshot, new: &Snapshot, [old, now]: [&Method; 2]) -> Result<(), Error> {
    let refuse = |what: &str, [before, after]: [&str; 2], cure: &str| {
        Err(Error::Incomparable(format!(
            "they have different {what}, {before} and {after}; {cure}"
        )))
    };
    if old.arch != now.arch {
        return refuse("architectures", [&old.arch, &now.arch], "compare runs of one architecture");
    }
    if pairs(base, new).next().is_none() {
        let [before, after] = [base, new].map(|side| Vec::from_iter(event_names(side)).join(" + "));
        return refuse("events", [&before, &after], "record both with one --event");
    }
    if old.ignored != now.ignored {
        let [before, after] = [old, now].map(|method| match method.ignored.is_empty() {
            true => "none".into(),
            false => Vec::from_iter(method.ignored.iter().map(|it| printable(it))).join(" + "),
        });
        let cure = "record both with the same --ignore, or save the baseline again";
        return refuse("ignored functions", [&before, &after], cure);
    }
    let model =
        |event: &EventFigures| Some(printable(event.method.as_ref()?.model.as_ref()?).into_owned());
    if let Some(pair) = pairs(base, new).find(|&[before, after]| model(before) != model(after)) {
        let [before, after] = pair.map(|event| format!("({})", model(event).unwrap_or_default()));
        let cure = "record both with the same --cache, --cycle-weight and --only, or save the baseline again";
        return refuse("cache models", [&before, &after], cure);
    }
    let kind = |event: &EventFigures| match event.method.as_ref().is_some_and(|it| it.exact) {
        true => "exact counts",
        false => "samples",
    };
    match pairs(base, new).find(|&[before, after]| kind(before) != kind(after)) {
        None => Ok(()),
        Some(pair) => {
            let of = (new.events.len() > 1).then(|| format!(" for {}", pair[1].name()));
            let what = format!("kinds of figures{}", of.unwrap_or_default());
            refuse(&what, pair.map(kind), "record both with --exact, or both without")
        }
    }
}

fn event_names(snapshot: &Snapshot) -> BTreeSet<&str> {
    snapshot.events.iter().map(EventFigures::name).collect()
}

fn one_sided(what: &str, [base, new]: [BTreeSet<&str>; 2]) -> Option<String> {
    let names: Vec<_> = base.symmetric_difference(&new).copied().take(NAMES_SHOWN).collect();
    (!names.is_empty()).then(|| format!("only one run has the {what}(s) {}", names.join(", ")))
}
