//! Baselines: a run's figures as TOML with one sorted line per function, so that git shows what moved.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::snapshot::{Costs, Method, Part};
use crate::Error;
use crate::text::read_text;

const VERSION: u32 = 1;
const VERSION_KEY: &str = "qperf-baseline";
const MAX_BYTES: u64 = 16 << 20;
/// Functions below one part in this many of their phase are left out, which keeps the file small.
const FLOOR_RATIO: u64 = 5000;
const HEADING: &str =
    "# Written by `qperf check --save-baseline`. Functions are [own, self, total].\n";

#[derive(Serialize, Deserialize)]
struct Version {
    #[serde(rename = "qperf-baseline")]
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    method: Method,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<String, u64>,
    phase: BTreeMap<String, StoredPart>,
}

#[derive(Serialize, Deserialize)]
struct StoredPart {
    total: u64,
    error: u64,
    floor: u64,
    #[serde(default)]
    functions: BTreeMap<String, [u64; 3]>,
}

pub(super) fn is_baseline(text: &str) -> bool {
    text.lines().any(|line| line.split('=').next().map(str::trim) == Some(VERSION_KEY))
}

impl Snapshot {
    /// `is_budgeted` gets a phase and a function, and says whether to keep it however small it is.
    pub fn to_baseline(&self, is_budgeted: impl Fn(&str, &str) -> bool) -> Option<String> {
        let store = |(name, part): (&String, &Part)| {
            // The whole run's functions would only repeat its phases'.
            let is_redundant = name == Self::WHOLE && self.parts.len() > 1;
            let floor =
                if is_redundant { part.total } else { round_down(part.total / FLOOR_RATIO) };
            let kept = (part.functions.iter())
                .filter(|(function, costs)| {
                    !is_redundant && costs.total >= floor || is_budgeted(name, function)
                })
                .map(|(function, costs)| {
                    (function.clone(), [costs.own, costs.self_cost, costs.total])
                });
            (
                name.clone(),
                StoredPart {
                    total: part.total,
                    error: part.error,
                    floor,
                    functions: kept.collect(),
                },
            )
        };
        let stored = Stored {
            method: self.method.clone()?,
            metrics: self.metrics.clone(),
            phase: self.parts.iter().map(store).collect(),
        };
        let (version, body) =
            (toml::to_string(&Version { version: VERSION }).ok()?, toml::to_string(&stored).ok()?);
        Some(format!("{HEADING}{version}\n{body}"))
    }

    pub fn read_baseline(path: &Path) -> Result<Self, Error> {
        Self::parse_baseline(&read_text(path, MAX_BYTES)?, path)
    }

    pub(super) fn parse_baseline(text: &str, path: &Path) -> Result<Self, Error> {
        let damaged = |what: &str| {
            Error::stored(path, format!("it is no sound baseline ({what}); save it again"))
        };
        let malformed = |error: toml::de::Error| {
            let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count() + 1);
            damaged(&format!("line {line}: {}", error.message()))
        };
        let Version { version } = toml::from_str(text).map_err(malformed)?;
        if version > VERSION {
            return Err(Error::later_version(path, version, VERSION));
        }
        let Stored { method, metrics, phase } = toml::from_str(text).map_err(malformed)?;
        if !phase.contains_key(Self::WHOLE) {
            return Err(damaged("it lacks the whole run"));
        }
        let load = |(name, StoredPart { total, error, floor, functions })| {
            let functions = functions
                .into_iter()
                .map(|(name, [own, self_cost, total])| (name, Costs { own, self_cost, total }));
            (
                name,
                Part {
                    total,
                    error,
                    floor,
                    functions: functions.collect(),
                    stacks: BTreeMap::new(),
                },
            )
        };
        Ok(Self {
            method: Some(method),
            parts: phase.into_iter().map(load).collect(),
            metrics,
            flaw: None,
        })
    }
}

/// To one digit, so that the floor does not move with every change.
fn round_down(number: u64) -> u64 {
    number - number % 10_u64.pow(number.max(1).ilog10())
}
