//! Sorts exact instruction counts into phases. They can be cut only where the plugin cut them.

use std::collections::BTreeMap;

use qperf_format::arch::Mode;
use qperf_format::recording::{Counts, Cut, Location};

use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::{SiteId, Sites};
use crate::Options;
use crate::window::{Phase, Window};
use qperf_binary::Function;

/// How often one instruction ran in one phase.
pub struct ExactCount {
    pub phase: Phase,
    pub site: SiteId,
    pub count: u64,
    /// How many of those entered its function, unless that cannot be told.
    pub entries: Option<u64>,
}

pub struct ExactTally {
    phase: Phase,
    /// The cuts still to come, last first, each with the phase that follows it.
    awaited: Vec<(Cut, Phase)>,
    counts: BTreeMap<(Phase, SiteId), u64>,
}

impl ExactTally {
    pub fn new(window: &Window) -> Self {
        let boundaries = [(&window.stop, Phase::Post), (&window.start, Phase::Workload)];
        let cuts = boundaries
            .into_iter()
            .filter_map(|(boundary, next)| Some((boundary.as_ref()?.cut, next)));
        let awaited = [(Cut::End, Phase::Post)].into_iter().chain(cuts).collect();
        let starts_at_reset = window.has_workload() && window.start.is_none();
        Self {
            phase: if starts_at_reset { Phase::Workload } else { Phase::Boot },
            awaited,
            counts: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, counts: &Counts, mut site: impl FnMut(Location, Mode) -> SiteId) {
        for instruction in &counts.instructions {
            let total = self
                .counts
                .entry((self.phase, site(instruction.location, instruction.mode)))
                .or_default();
            *total = total.saturating_add(instruction.count);
        }
        if let Some((_, next)) = self.awaited.pop_if(|(cut, _)| Some(*cut) == counts.until) {
            self.phase = next;
        }
    }

    /// The counts, or why they would be wrong.
    pub fn finish(self, is_whole: bool, options: &Options) -> Result<Vec<ExactCount>, String> {
        let reason = match self.awaited[..] {
            _ if options.leaves_samples_out() => "they cannot be divided by time, task or vCPU",
            [] if is_whole => {
                let counts = self.counts.into_iter();
                return Ok(counts
                    .map(|((phase, site), count)| ExactCount {
                        phase,
                        site,
                        count,
                        entries: Some(0),
                    })
                    .collect());
            }
            [] | [_] => "the recording is incomplete",
            _ => {
                "they were not cut where the phases are; record with these markers, hooks or functions"
            }
        };
        Err(format!(
            "the exact counts are not used, because {reason}; all figures come from samples"
        ))
    }
}

/// Fills in the entries at each function's first instruction.
pub fn count_entries(counts: &mut [ExactCount], sites: &Sites, modules: &Modules) {
    let runs: FxHashMap<_, _> =
        counts.iter().map(|it| ((it.phase, sites.get(it.site).code), it.count)).collect();
    for (module, index) in modules.0.iter().zip(0..=u8::MAX) {
        let Some(binary) = &module.binary else { continue };
        let symbols = binary.symbols();
        for ExactCount { phase, site, entries, .. } in &mut *counts {
            let site = sites.get(*site);
            if let Some((_, start)) =
                site.code.filter(|&(holder, _)| site.is_entry && holder == index)
            {
                let runs =
                    |address| runs.get(&(*phase, Some((index, address)))).copied().unwrap_or(0);
                *entries = Function::at(binary, &symbols, start).entries(runs);
            }
        }
    }
}
