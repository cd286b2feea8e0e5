//! Exact counts by site, and how often each function was entered.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use qperf_binary::{Function, Helpers};
use qperf_format::address::LinkedAddress;
use qperf_format::event::EventKind;
use rustc_hash::FxHashMap;

use super::ignored::Ignored;
use super::modules::Modules;
use super::names::{Names, SiteId};
use crate::raw::{PlaceId, Runs, UnusableCounts};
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

/// The counts of one event.
#[derive(Clone)]
pub struct ExactCounts {
    pub kept: Vec<ExactCount>,
    /// For each phase, the sum of those that were left out.
    pub ignored: [u64; 3],
}

pub fn by_site(
    kind: EventKind,
    by_place: &BTreeMap<(Phase, PlaceId), Runs>,
    names: &Names,
    modules: &Modules,
    ignored: &Ignored,
) -> Result<ExactCounts, UnusableCounts> {
    let mut totals = BTreeMap::<_, Runs>::new();
    for (&(phase, place), &runs) in by_place {
        *totals.entry((phase, names.site_of(place))).or_default() += runs;
    }
    let uses_watched_calls = match kind.is_modelled() {
        true => ignored.is_as_watched()?,
        false => ignored.uses_watched_calls(totals.keys().map(|&(_, site)| site))?,
    };
    let mut left_out = [0_u64; 3];
    let mut leave_out = |phase: Phase, count| {
        left_out[phase as usize] = left_out[phase as usize].saturating_add(count);
    };
    let exact = |((phase, site), runs): (_, Runs)| {
        let beneath = if uses_watched_calls { runs.beneath_ignored } else { 0 };
        leave_out(phase, beneath);
        ExactCount { phase, site, count: runs.all - beneath, entries: Some(0) }
    };
    let mut kept: Vec<_> = totals.into_iter().map(exact).collect();
    // Both of these go by how often an instruction ran.
    if kind == EventKind::Instructions {
        count_entries(&mut kept, names, modules);
        // Helpers that ignored code calls have been left out already.
        let is_left_out = |site, is_call| is_call && uses_watched_calls && ignored.holds(site);
        charge_helpers(&mut kept, names, modules, is_left_out);
    }
    for count in kept.iter_mut().filter(|count| ignored.holds(count.site)) {
        leave_out(count.phase, std::mem::take(&mut count.count));
    }
    // A function can start with an inlined copy of an ignored one, and is entered there all the same.
    kept.retain(|it| it.count > 0 || it.entries != Some(0));
    Ok(ExactCounts { kept, ignored: left_out })
}

/// Fills in the entries at each function's first instruction.
fn count_entries(counts: &mut [ExactCount], names: &Names, modules: &Modules) {
    let site = |id: SiteId| &names.sites[id as usize];
    let runs: FxHashMap<_, _> =
        counts.iter().map(|it| ((it.phase, site(it.site).code), it.count)).collect();
    for (module, index) in modules.0.iter().zip(0..) {
        let Some(binary) = &module.binary else { continue };
        let symbols = LazyCell::new(|| binary.symbols());
        for count in counts.iter_mut().filter(|count| site(count.site).is_entry) {
            if let Some((_, start)) = site(count.site).code.filter(|&(holder, _)| holder == index) {
                let key = |address| (count.phase, Some((index, LinkedAddress(address))));
                let runs = |address| runs.get(&key(address)).copied().unwrap_or(0);
                count.entries = Function::at(binary, &symbols, start.0).entries(runs);
            }
        }
    }
}

/// Moves the counts in a compiler's helpers to the instructions that led there. A helper runs
/// straight through, so each of its instructions ran once for each time that those did.
fn charge_helpers(
    counts: &mut [ExactCount],
    names: &Names,
    modules: &Modules,
    is_left_out: impl Fn(SiteId, bool) -> bool,
) {
    let place = |(index, count): (usize, &ExactCount)| {
        let (module, address) = names.sites[count.site as usize].code?;
        Some(((module, count.phase, address.0), index))
    };
    let places: BTreeMap<_, _> = counts.iter().enumerate().filter_map(place).collect();
    for (module, number) in modules.0.iter().zip(0..) {
        let own = places.range((number, Phase::Boot, 0)..(number + 1, Phase::Boot, 0));
        let Some(binary) = module.binary.as_ref().filter(|_| own.clone().next().is_some()) else {
            continue;
        };
        let symbols = binary.symbols();
        let helpers = Helpers::of(binary, &symbols);
        for (&(_, phase, address), &site) in own.take_while(|_| !helpers.is_empty()) {
            let run =
                helpers.run_from(address).filter(|run| !is_left_out(counts[site].site, run.0));
            let runs = counts[site].count;
            for range in run.into_iter().flat_map(|(_, path)| path) {
                for (_, &index) in
                    places.range((number, phase, range.start)..(number, phase, range.end))
                {
                    let moved = runs.min(counts[index].count);
                    counts[index].count -= moved;
                    counts[site].count += moved;
                    if counts[index].count == 0 {
                        counts[index].entries = Some(0);
                    }
                }
            }
        }
    }
}
