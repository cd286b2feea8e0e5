//! The headline figures that the terminal, `report.md` and `report.json` all show.

use serde::Serialize;

use super::stats::Unresolved;
use crate::query::{FunctionCost, Profile, Selection, View};
use crate::run::Run;
use crate::support::percent;

/// The total and the hottest functions of one view.
#[derive(Serialize)]
pub struct Overview {
    pub name: &'static str,
    pub samples: u64,
    pub total: u64,
    pub exact: bool,
    pub percent: f64,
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
            name: view.selection.name(),
            samples: view.sample_count(),
            total,
            exact: view.is_exact(),
            percent: percent(total, view.profile.view(Selection::Whole).total()),
            unresolved: view.unresolved(),
            hottest,
        }
    }
}

/// What QEMU cost the host. A recording without an end has only the wall time.
#[derive(Serialize)]
pub struct Usage {
    pub wall_seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
}

impl Usage {
    pub fn of(profile: &Profile, run: &Run) -> Self {
        Self {
            wall_seconds: run.end.seconds,
            cpu_seconds: profile.raw().summary.map(|summary| seconds(summary.cpu_micros)),
            peak_memory_bytes: profile.raw().summary.map(|summary| summary.peak_memory_bytes),
        }
    }
}

pub fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
