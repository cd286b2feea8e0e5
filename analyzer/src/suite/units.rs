//! The denominators of costs: how many bytes, packets or calls a benchmark or a workload has handled.

use std::fmt;
use std::str::FromStr;

use qperf_format::event::{EventKind, EventSpec};
use serde::{Deserialize, Serialize};

use crate::support::grouped;

/// The unit of a benchmark that has no amount.
pub const RUN_UNIT: &str = "run";
/// Among phases, a benchmark goes by its name after this.
pub const BENCHMARK_PREFIX: &str = "benchmark ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Units {
    /// This is never zero.
    pub amount: u64,
    /// The name as the guest or the user gave it.
    pub unit: String,
}

/// The value of `--per`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Per {
    /// The event whose total is the amount. Without one, `name` is a metric's.
    pub calls: Option<EventSpec>,
    pub name: String,
    pub unit: String,
    text: String,
}

impl Units {
    /// The unit as in "per byte". Guests mostly print a plural.
    pub fn singular(&self) -> &str {
        let is_plural = self.unit.len() > 2
            && !self.unit.ends_with("ss")
            && self.unit.chars().all(char::is_alphabetic);
        if is_plural { self.unit.strip_suffix('s').unwrap_or(&self.unit) } else { &self.unit }
    }

    pub fn share_of(&self, cost: u64) -> f64 {
        cost as f64 / self.amount.max(1) as f64
    }

    /// The cost of one unit, with enough digits to show a change of 0.1%.
    pub fn text_of(&self, cost: u64) -> String {
        Self::text(self.share_of(cost))
    }

    pub fn text(value: f64) -> String {
        if value >= 1000.0 || value.fract() == 0.0 {
            return grouped(value.round() as u64);
        }
        let decimals = (3.0 - value.log10().floor()).min(9.0) as usize;
        format!("{value:.decimals$}")
    }
}

impl FromStr for Per {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, unit) =
            text.rsplit_once(",unit=").map_or((text, None), |(it, unit)| (it, Some(unit)));
        let calls =
            subject.starts_with("call:").then(|| subject.parse::<EventSpec>()).transpose()?;
        let is_plain =
            |it: &EventSpec| it.kind == EventKind::Call && it.period.or(it.frequency).is_none();
        if subject.is_empty()
            || unit == Some("")
            || !calls.iter().all(is_plain)
            || calls.is_none() && subject.contains(',')
        {
            return Err("write METRIC, call:FN or call:FN,weight=argN, and after that ,unit=NAME if you like".into());
        }
        let usual_unit = match &calls {
            Some(EventSpec { weight: Some(index), .. }) => format!("arg{index} unit"),
            Some(_) => "call".into(),
            None => subject.into(),
        };
        let name = calls.as_ref().map_or(subject.into(), EventSpec::name);
        Ok(Self { calls, name, unit: unit.map_or(usual_unit, String::from), text: text.into() })
    }
}

impl fmt::Display for Per {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
