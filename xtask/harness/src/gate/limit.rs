//! One limit on a phase, or on a function in it.

use qperf_analyzer::internal::{Change, Comparison, Cost, Snapshot, grouped, nearest};
use toml::Table;

use crate::config::{refuse_unknown, take};
use crate::error::Error;

const PHASES: [&str; 4] = ["boot", Snapshot::WORKLOAD, "post", Snapshot::WHOLE];

/// It is broken if any of its bounds is.
#[derive(Clone, Debug, Default)]
pub struct Limit {
    /// By default the workload, or the whole run where there is none.
    phase: Option<String>,
    function: Option<String>,
    cost: Cost,
    /// One of the guest's own figures, in place of all three above.
    metric: Option<String>,
    /// Growth, in percent of the baseline.
    relative: Option<f64>,
    /// Growth, in the event's unit.
    absolute: Option<u64>,
    /// The figure itself.
    max: Option<u64>,
}

pub struct Judgement {
    pub subject: String,
    pub change: Change,
    pub bounds: String,
    pub is_broken: bool,
    /// Says so if the limit is finer than the measurement.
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

/// The `%` is required, so that 0.1 cannot be taken for a tenth.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("write a percentage with its sign, such as \"0.1%\"")
}

fn candidates(names: &[&str]) -> String {
    if names.is_empty() { String::new() } else { format!("\n  candidates: {}", names.join(", ")) }
}

impl Limit {
    pub fn on_main_total(percent: f64) -> Self {
        Self { relative: Some(percent), ..Self::default() }
    }

    pub fn parse(mut keys: Table) -> Result<Self, String> {
        refuse_unknown(
            &keys,
            &["phase", "function", "cost", "metric", "relative", "absolute", "max"],
        )?;
        let relative =
            keys.remove("relative").map(|value| percentage(value.as_str().unwrap_or_default()));
        let cost = take(&mut keys, "cost")?;
        let limit = Self {
            phase: take(&mut keys, "phase")?,
            function: take(&mut keys, "function")?,
            cost: cost.unwrap_or_default(),
            metric: take(&mut keys, "metric")?,
            relative: relative.transpose().map_err(|cure| format!("relative: {cure}"))?,
            absolute: take(&mut keys, "absolute")?,
            max: take(&mut keys, "max")?,
        };
        match &limit {
            Self { phase: Some(phase), .. } if !PHASES.contains(&phase.as_str()) => {
                Err(format!("there is no phase {phase:?}; the phases are {}", PHASES.join(", ")))
            }
            Self { relative: None, absolute: None, max: None, .. } => {
                Err("a limit needs relative, absolute or max".into())
            }
            Self { metric: Some(_), phase, function, .. }
                if phase.is_some() || function.is_some() =>
            {
                Err("a metric is for the whole run, and takes no phase or function".into())
            }
            Self { function: None, .. } if cost.is_some() => {
                Err("cost is for a limit on a function".into())
            }
            _ => Ok(limit),
        }
    }

    /// The phase, and the function's full name, that this limit is about in `snapshot`.
    pub fn resolve<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        side: &str,
    ) -> Result<(&'a str, Option<&'a str>), Error> {
        if let Some(metric) =
            self.metric.as_ref().filter(|&metric| !snapshot.metrics.contains_key(metric))
        {
            let near = nearest(metric, snapshot.metrics.keys().map(String::as_str));
            return Err(Error::Input(format!(
                "the {side} has no metric {metric:?}; have the guest print or count it{}",
                candidates(&near)
            )));
        }
        let phase = self.phase.as_deref().unwrap_or(snapshot.main_part());
        if !snapshot.parts.contains_key(phase) {
            return Err(Error::Input(format!(
                "the {side} has no {phase} phase; give the case markers or hooks"
            )));
        }
        let function = self.function.as_deref().map(|wanted| {
            snapshot.find_function(phase, wanted).map_err(|near| {
                let hint = candidates(&near);
                Error::Input(format!(
                    "no one function {wanted:?} ran in the {side}'s {phase}; correct the limit, or save the baseline again{hint}"
                ))
            })
        });
        Ok((phase, function.transpose()?))
    }

    pub fn judge(
        &self,
        base: &Snapshot,
        new: &Snapshot,
        comparison: &Comparison,
    ) -> Result<Judgement, Error> {
        let (subject, change) = match (&self.phase, &self.function, &self.metric) {
            (None, None, None) => (comparison.main().name.clone(), comparison.main().total),
            _ => self.measure(base, new, comparison)?,
        };
        let growths = [
            self.relative.map(|percent| change.amount_for(percent)),
            self.absolute.map(|amount| amount as f64),
        ];
        let growth = growths.into_iter().flatten().reduce(f64::min);
        let bounds = [
            self.relative.map(|percent| format!("+{percent}%")),
            self.absolute.map(|amount| format!("+{}", grouped(amount))),
            self.max.map(|max| format!("{} in all", grouped(max))),
        ];
        Ok(Judgement {
            is_broken: growth.is_some_and(|growth| change.grew_by_more_than(growth))
                || self.max.is_some_and(|max| change.new > max),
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

    fn measure(
        &self,
        base: &Snapshot,
        new: &Snapshot,
        comparison: &Comparison,
    ) -> Result<(String, Change), Error> {
        let ((phase, before), (_, after)) =
            (self.resolve(base, "baseline")?, self.resolve(new, "run")?);
        if let Some(metric) = &self.metric {
            return Ok((format!("metric {metric}"), comparison.metrics[metric]));
        }
        let changes = comparison.phase(phase).expect("both sides have the phase");
        let Some(name) = after else { return Ok((phase.into(), changes.total)) };
        let change = changes.function(name, self.cost).filter(|_| before == after);
        let change = change.ok_or_else(|| {
            Error::Input(format!("{name} has another path in the baseline; save it again"))
        })?;
        // An inlined function's instructions belong to its caller, so the limit could never break.
        if self.cost == Cost::Own && change.new == 0 {
            let cure = "keep it out of line, or limit its cost = \"self\" or \"total\"";
            return Err(Error::Input(format!(
                "{name} has no cost of its own, as it is inlined or only calls; {cure}"
            )));
        }
        Ok((format!("{name} in {phase}"), change))
    }
}
