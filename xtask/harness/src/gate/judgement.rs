//! Judges one limit against a comparison.

use qperf_analyzer::internal::compare::{
    Change, Comparison, Cost, EventFigures, PhaseChange, Snapshot,
};
use qperf_analyzer::internal::text::{grouped, nearest, printable};

use crate::error::{Error, LimitError};
use crate::job::Limit;

/// What a limit is about, as the comparison has it.
pub struct Figure {
    subject: String,
    change: Change,
    place: Option<Place>,
    /// For a total, what its functions surely grew by although its error hides that.
    hidden_growth: u64,
}

impl Figure {
    pub fn plain(subject: String, change: Change) -> Self {
        Self { subject, change, place: None, hidden_growth: 0 }
    }
}

/// Where in a comparison a figure is. A metric has no place.
pub struct Place {
    pub event: String,
    pub phase: String,
    pub function: Option<String>,
}

impl Place {
    pub fn phase_in<'a>(&self, comparison: &'a Comparison) -> Option<&'a PhaseChange> {
        comparison.event(&self.event)?.phase(&self.phase)
    }
}

pub struct Judgement {
    pub subject: String,
    pub change: Change,
    pub place: Option<Place>,
    /// The most by which the figure may grow.
    pub growth: Option<f64>,
    /// The base lacks the figure, so only `min` and `max` hold it.
    pub is_new: bool,
    pub bounds: String,
    pub is_broken: bool,
    /// The figure's hidden growth, if that breaks the limit.
    hidden_breach: Option<u64>,
    /// A warning, if the limit is finer than the measurement.
    pub doubt: Option<String>,
}

impl Judgement {
    /// `carriers` are the functions that carry the spread between schedules.
    pub fn new(limit: &Limit, figure: Figure, carriers: &[String]) -> Self {
        let Figure { subject, change, place, hidden_growth } = figure;
        let growths = [
            limit.relative.map(|percent| change.amount_for(percent)),
            limit.absolute.map(|amount| amount as f64),
        ];
        let growth = growths.into_iter().flatten().reduce(f64::min);
        let bounds = [
            limit.relative.map(|percent| format!("+{percent}%")),
            limit.absolute.map(|amount| format!("+{}", grouped(amount))),
            limit.max.map(|max| format!("{} in all", grouped(max))),
            limit.shrink.map(|percent| format!("-{percent}%")),
            limit.min.map(|min| format!("at least {}", grouped(min))),
        ];
        let has_shrunk = |percent| {
            change.is_significant() && -change.delta() as f64 > change.amount_for(percent)
        };
        let hidden_breach =
            Some(hidden_growth).filter(|&it| growth.is_some_and(|most| it as f64 > most));
        Self {
            hidden_breach,
            is_broken: hidden_breach.is_some() || growth.is_some_and(|growth| change.grew_by_more_than(growth))
                || limit.max.is_some_and(|max| change.new > max)
                || limit.shrink.is_some_and(has_shrunk)
                || limit.min.is_some_and(|min| change.new < min),
            doubt: growth.filter(|&growth| growth < change.error as f64).map(|_| {
                format!(
                    "the limit on {subject} is finer than the measurement, which can be off by {}; {}",
                    grouped(change.error),
                    cure(change, carriers)
                )
            }),
            bounds: bounds.into_iter().flatten().collect::<Vec<_>>().join(" and "),
            subject,
            change,
            place,
            growth,
            is_new: false,
        }
    }

    pub fn describe(&self) -> String {
        let Self { subject, change, bounds, hidden_breach, is_new, .. } = self;
        let hidden = hidden_breach.map(|growth| {
            format!(", but its functions grew by {} beyond their own errors", grouped(growth))
        });
        format!(
            "{subject} is {}, {}{}; the limit is {bounds}",
            grouped(change.new),
            if *is_new { "and new".into() } else { change.describe_with_doubt() },
            hidden.unwrap_or_default()
        )
    }
}

/// What would shrink the larger part of a change's error.
fn cure(change: Change, carriers: &[String]) -> String {
    if change.schedule_error <= change.error / 2 {
        return "use --exact with hooks or --start-at, or a shorter --period".into();
    }
    let flags = if carriers.is_empty() { "--ignore".into() } else { ignore_flags(carriers) };
    format!(
        "leave out what only waits with {flags}, or use more --schedules: four times as many halve the error"
    )
}

/// The flags that ignore these functions, ready for a shell.
pub fn ignore_flags(functions: &[String]) -> String {
    let flag = |function: &String| {
        let name = printable(function);
        format!("--ignore {}", shlex::try_quote(&name).expect("printable text has no zero byte"))
    };
    functions.iter().map(flag).collect::<Vec<_>>().join(" ")
}

/// What a limit is about, under the names that one snapshot has for it.
#[derive(PartialEq)]
pub struct Target<'a> {
    pub event: &'a str,
    pub phase: &'a str,
    pub function: Option<&'a str>,
}

impl<'a> Target<'a> {
    /// `event` is the limit's event in the snapshot, and `side` says which snapshot that is.
    pub fn find(
        limit: &'a Limit,
        snapshot: &Snapshot,
        event: &'a EventFigures,
        side: &'static str,
    ) -> Result<Self, LimitError> {
        let owned = |names: Vec<&str>| names.into_iter().map(String::from).collect();
        if let Some(metric) = limit.metric.clone().filter(|it| !snapshot.metrics.contains_key(it)) {
            let near = owned(nearest(&metric, snapshot.metrics.keys().map(String::as_str)));
            return Err(LimitError::NoMetric { side, metric, near });
        }
        let phase = limit.phase.as_deref().unwrap_or(event.main_phase());
        if !event.phases.contains_key(phase) {
            return Err(LimitError::NoPhase { side, phase: phase.into() });
        }
        let function = limit.function.as_deref().map(|wanted| {
            event.find_function(phase, wanted).map_err(|near| LimitError::NoFunction {
                side,
                phase: phase.into(),
                wanted: wanted.into(),
                near: owned(near),
            })
        });
        Ok(Self { event: event.name(), phase, function: function.transpose()? })
    }
}

/// The name that the snapshot has for the limit's timed figure, if it is on one.
pub fn timed_name(
    limit: &Limit,
    snapshot: &Snapshot,
    side: &'static str,
) -> Result<Option<String>, LimitError> {
    let phase = limit.phase.as_deref().unwrap_or(snapshot.events[0].main_phase());
    match limit.timed.as_ref().map(|figure| figure.name(phase)) {
        Some(name) if !snapshot.timed.contains_key(&name) => {
            let near = nearest(&name, snapshot.timed.keys().map(String::as_str));
            Err(LimitError::NoTimed {
                side,
                near: near.into_iter().map(String::from).collect(),
                name,
            })
        }
        name => Ok(name),
    }
}

/// The limit, with its function under the name that the run gives it.
pub fn in_terms_of(run: &Snapshot, limit: &Limit) -> Limit {
    let function = limit.function.as_ref().map(|name| run.aliases.get(name).unwrap_or(name));
    Limit { function: function.cloned(), ..limit.clone() }
}

pub fn measure(
    limit: &Limit,
    [base, new]: [&Snapshot; 2],
    comparison: &Comparison,
) -> Result<Figure, Error> {
    if let Some(name) = timed_name(limit, new, "run")? {
        timed_name(limit, base, "baseline")?;
        let change = comparison.timed.get(&name).copied();
        return Ok(Figure::plain(name.clone(), change.ok_or(LimitError::OtherPath(name))?));
    }
    let limit = &in_terms_of(new, limit);
    let new_event = new.event(limit.event.as_deref())?;
    let missing = || LimitError::NoEvent { event: new_event.name().into() };
    let base_event = base.events.iter().find(|it| it.name() == new_event.name());
    let base_event =
        base_event.or(limit.metric.as_ref().and(base.events.first())).ok_or_else(missing)?;
    let before = Target::find(limit, base, base_event, "baseline")?;
    let after = Target::find(limit, new, new_event, "run")?;
    if let Some(metric) = &limit.metric {
        return Ok(Figure::plain(format!("metric {metric}"), comparison.metrics[metric]));
    }

    let Target { event, phase, function } = after;
    let changes = comparison.event(event).and_then(|event| event.phase(phase));
    let changes =
        changes.ok_or_else(|| LimitError::NoPhase { side: "baseline", phase: phase.into() })?;
    // The first event goes unnamed, so that a test keeps its name when a case gains an event.
    let place = match event == new.events[0].name() {
        true => phase.to_owned(),
        false => format!("{phase} ({event})"),
    };
    let found = Some(Place {
        event: event.into(),
        phase: phase.into(),
        function: function.map(String::from),
    });
    let Some(name) = function else {
        return Ok(Figure {
            subject: place,
            place: found,
            change: changes.total,
            hidden_growth: changes.hidden_growth(),
        });
    };
    let change = changes.function(name, limit.cost).filter(|_| before == after);
    let change = change.ok_or_else(|| LimitError::OtherPath(name.into()))?;
    // An inlined function's instructions belong to its caller, so the limit could never break.
    if limit.cost == Cost::Own && change.new == 0 {
        return Err(LimitError::NoOwnCost(name.into()).into());
    }
    Ok(Figure { place: found, ..Figure::plain(format!("{name} in {place}"), change) })
}
