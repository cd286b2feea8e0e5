//! Works out a run's events, and the rate of each, from `--event`, `--period`, `--freq` and `--weight`.
//!
//! A `period`, `freq` or `weight` belongs to the events that are named beside it. So the `period` that
//! `qperf.toml` has for instructions does not apply to an `--event mmio` on the command line.

use qperf_format::event::{Event, EventKind, EventSpec, MAX_EVENTS};

use super::flags::SamplingFlags;
use crate::error::UsageError;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub event: Event,
    /// For a call, the function as the user named it, and the argument that is its weight.
    pub call: Option<(String, Option<u8>)>,
}

/// Chooses the run's events. Those on the command line replace those in `qperf.toml`. An event that both
/// name keeps the file's settings, except for those that the command line gives.
pub fn choose_events(
    given: &SamplingFlags,
    file: &SamplingFlags,
    denominator: Option<EventSpec>,
    exact: bool,
) -> Result<Vec<SampledEvent>, UsageError> {
    let in_file = listed(file).unwrap_or(vec![EventSpec::new(EventKind::Instructions, None)]);
    let file_names = Vec::from_iter(in_file.iter().map(without_settings));
    let chosen = listed(given).unwrap_or(file_names.clone());
    let is_files_list = chosen.iter().map(without_settings).eq(file_names.clone());
    let has_kind = |kind| chosen.iter().any(|spec| spec.kind == kind);
    let has_weight = given.weight.is_some() || is_files_list && file.weight.is_some();
    let all = chosen.iter().chain(&denominator);
    if all.clone().count() > MAX_EVENTS {
        return Err(UsageError::TooManyEvents(all.count()));
    } else if has_kind(EventKind::Wall) && all.clone().any(|it| it.kind != EventKind::Wall) {
        return Err(UsageError::WallWithOthers);
    } else if has_weight && !has_kind(EventKind::Call) {
        return Err(UsageError::WeightWithoutCall);
    }

    let in_file = with_common_settings(in_file, file);
    let mut events = Vec::<SampledEvent>::new();
    for (index, mut spec) in with_common_settings(chosen, given).into_iter().enumerate() {
        // A list can have one function twice, with two weights, so equal lists are paired by position.
        let same_name = file_names.iter().position(|name| *name == without_settings(&spec));
        if let Some(position) = if is_files_list { Some(index) } else { same_name } {
            spec.period = spec.period.or(in_file[position].period);
            spec.frequency = spec.frequency.or(in_file[position].frequency);
            spec.weight = spec.weight.or(in_file[position].weight);
        }
        let next = SampledEvent::new(spec, exact)?;
        if events.iter().any(|earlier| earlier.event.name == next.event.name) {
            return Err(UsageError::RepeatedEvent(next.event.name));
        }
        events.push(next);
    }
    if let Some(calls) =
        denominator.filter(|it| events.iter().all(|other| other.event.name != it.name()))
    {
        events.push(SampledEvent::new(calls, exact)?);
    }
    Ok(events)
}

/// The events that the flags ask for, if any. With no `--event`, `--freq` asks for host time.
fn listed(flags: &SamplingFlags) -> Option<Vec<EventSpec>> {
    match &flags.event[..] {
        [] => flags.freq.is_some().then(|| vec![EventSpec::new(EventKind::Wall, None)]),
        events => Some(events.into()),
    }
}

fn without_settings(spec: &EventSpec) -> EventSpec {
    EventSpec::new(spec.kind, spec.function.clone())
}

/// Gives `--period`, `--freq` and `--weight` to the events that they are for.
fn with_common_settings(mut specs: Vec<EventSpec>, flags: &SamplingFlags) -> Vec<EventSpec> {
    let is_frequent = |kind| matches!(kind, EventKind::Instructions | EventKind::Cycles);
    let has_frequent = specs.iter().any(|spec| is_frequent(spec.kind));
    let is_alone = specs.len() == 1;
    for spec in &mut specs {
        // A period that suits instructions or cycles would miss nearly all of any other event. `off-cpu`
        // takes no period, and gets one only if it is alone, so that `--period` is then refused.
        if is_frequent(spec.kind) || !has_frequent && (spec.kind != EventKind::OffCpu || is_alone) {
            spec.period = spec.period.or(flags.period);
        }
        if spec.kind == EventKind::Call {
            spec.weight = spec.weight.or(flags.weight);
        }
        spec.frequency = spec.frequency.or(flags.freq);
    }
    specs
}

impl SampledEvent {
    fn new(spec: EventSpec, exact: bool) -> Result<Self, UsageError> {
        let EventSpec { kind, function, period, frequency, weight } = spec;
        let period = match kind {
            EventKind::Wall if period.is_some() => return Err(UsageError::PeriodForWall),
            EventKind::Wall if exact => return Err(UsageError::ExactWall),
            EventKind::Wall => frequency.map(|hertz| NANOS_PER_SECOND / hertz),
            _ if frequency.is_some() => return Err(UsageError::FrequencyWithoutWall),
            EventKind::OffCpu if period.is_some() => return Err(UsageError::PeriodForOffCpu),
            _ => period,
        };
        let period = period.unwrap_or(kind.default_period());
        let mut event = match &function {
            Some(function) => Event::call(function, weight, period),
            None if weight.is_some() => return Err(UsageError::WeightWithoutCall),
            None => Event::new(kind, period),
        };
        event.has_counts = kind.is_modelled() || exact && kind == EventKind::Instructions;
        if exact && kind.is_discrete() && period > 1 {
            return Err(UsageError::ExactWithPeriod(event.name));
        }
        Ok(Self { event, call: function.map(|function| (function, weight)) })
    }
}
