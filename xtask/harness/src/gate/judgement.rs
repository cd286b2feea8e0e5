//! Judges one limit against a comparison.

use qperf_analyzer::internal::compare::{Change, Comparison, Cost, EventFigures, Snapshot};
use qperf_analyzer::internal::text::{grouped, nearest};

use crate::error::{Error, LimitError};
use crate::job::Limit;

pub struct Judgement {
    pub subject: String,
    pub change: Change,
    pub bounds: String,
    pub is_broken: bool,
    /// A warning, if the limit is finer than the measurement.
    pub doubt: Option<String>,
}

impl Judgement {
    pub fn describe(&self) -> String {
        let Self { subject, change, bounds, .. } = self;
        format!(
            "{subject} is {}, {}; the limit is {bounds}",
            grouped(change.new),
            change.describe_with_doubt()
        )
    }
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

pub fn judge(
    limit: &Limit,
    [base, new]: [&Snapshot; 2],
    comparison: &Comparison,
) -> Result<Judgement, Error> {
    let (subject, change) = measure(limit, [base, new], comparison)?;
    let growths = [
        limit.relative.map(|percent| change.amount_for(percent)),
        limit.absolute.map(|amount| amount as f64),
    ];
    let growth = growths.into_iter().flatten().reduce(f64::min);
    let bounds = [
        limit.relative.map(|percent| format!("+{percent}%")),
        limit.absolute.map(|amount| format!("+{}", grouped(amount))),
        limit.max.map(|max| format!("{} in all", grouped(max))),
    ];
    Ok(Judgement {
        is_broken: growth.is_some_and(|growth| change.grew_by_more_than(growth))
            || limit.max.is_some_and(|max| change.new > max),
        doubt: growth.filter(|&growth| growth < change.error as f64).map(|_| {
            format!(
                "the limit on {subject} is finer than the measurement, which can be off by {}; \
                     use --exact with hooks or --start-at, or a shorter --period",
                grouped(change.error)
            )
        }),
        bounds: bounds.into_iter().flatten().collect::<Vec<_>>().join(" and "),
        subject,
        change,
    })
}

/// The figure that the limit is about, and its name.
fn measure(
    limit: &Limit,
    [base, new]: [&Snapshot; 2],
    comparison: &Comparison,
) -> Result<(String, Change), Error> {
    // A folded file has one total, whatever the other side calls it.
    if comparison.first().name.is_empty() {
        return Ok((comparison.main().name.clone(), comparison.main().total));
    }
    let new_event = new.event(limit.event.as_deref())?;
    let missing = || LimitError::NoEvent { event: new_event.name().into() };
    let base_event = base.events.iter().find(|it| it.name() == new_event.name());
    let base_event =
        base_event.or(limit.metric.as_ref().and(base.events.first())).ok_or_else(missing)?;
    let before = Target::find(limit, base, base_event, "baseline")?;
    let after = Target::find(limit, new, new_event, "run")?;
    if let Some(metric) = &limit.metric {
        return Ok((format!("metric {metric}"), comparison.metrics[metric]));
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
    let Some(name) = function else { return Ok((place, changes.total)) };
    let change = changes.function(name, limit.cost).filter(|_| before == after);
    let change = change.ok_or_else(|| LimitError::OtherPath(name.into()))?;
    // An inlined function's instructions belong to its caller, so the limit could never break.
    if limit.cost == Cost::Own && change.new == 0 {
        return Err(LimitError::NoOwnCost(name.into()).into());
    }
    Ok((format!("{name} in {place}"), change))
}
