//! Exact counts by site, and how often each function was entered.

use std::collections::BTreeMap;

use qperf_binary::Function;
use qperf_format::address::LinkedAddress;
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::names::{Names, SiteId};
use crate::raw::PlaceId;
use crate::window::Phase;

/// How often one instruction ran in one phase.
#[derive(Clone, Copy)]
pub struct ExactCount {
    pub phase: Phase,
    pub site: SiteId,
    pub count: u64,
    /// How many of those runs entered its function, unless that cannot be told.
    pub entries: Option<u64>,
}

pub fn by_site(
    by_place: &BTreeMap<(Phase, PlaceId), u64>,
    names: &Names,
    modules: &Modules,
) -> Vec<ExactCount> {
    let mut totals = BTreeMap::<_, u64>::new();
    for (&(phase, place), &count) in by_place {
        let total = totals.entry((phase, names.site_of(place))).or_default();
        *total = total.saturating_add(count);
    }
    let exact = |((phase, site), count)| ExactCount { phase, site, count, entries: Some(0) };
    let mut counts: Vec<_> = totals.into_iter().map(exact).collect();
    count_entries(&mut counts, names, modules);
    counts
}

/// Fills in the entries at each function's first instruction.
fn count_entries(counts: &mut [ExactCount], names: &Names, modules: &Modules) {
    let site = |id: SiteId| &names.sites[id as usize];
    let runs: FxHashMap<_, _> =
        counts.iter().map(|it| ((it.phase, site(it.site).code), it.count)).collect();
    for (module, index) in modules.0.iter().zip(0..) {
        let Some(binary) = &module.binary else { continue };
        let symbols = binary.symbols();
        for count in counts.iter_mut().filter(|count| site(count.site).is_entry) {
            if let Some((_, start)) = site(count.site).code.filter(|&(holder, _)| holder == index) {
                let key = |address| (count.phase, Some((index, LinkedAddress(address))));
                let runs = |address| runs.get(&key(address)).copied().unwrap_or(0);
                count.entries = Function::at(binary, &symbols, start.0).entries(runs);
            }
        }
    }
}
