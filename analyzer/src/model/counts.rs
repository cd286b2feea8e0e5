//! Turns the counts of `--exact` by address into counts by site, which is a named instruction. It also
//! applies `--ignore` to the counts, and works out how often each function was entered.

use std::collections::BTreeMap;

use qperf_binary::{Function, Helpers};
use qperf_format::address::LinkedAddress;
use qperf_format::event::EventKind;
use rustc_hash::FxHashMap;

use super::ignored::Ignored;
use super::modules::Modules;
use super::names::{Names, SiteId};
use crate::raw::{CountsByPlace, Executions, UnusableCounts};
use crate::window::Phase;

/// How often one instruction ran in one phase.
#[derive(Clone, Copy)]
pub struct ExactCount {
    pub phase: Phase,
    pub site: SiteId,
    pub count: u64,
    /// How many of the executions entered the instruction's function, or `None` if that is unknown.
    pub entries: Option<u64>,
}

/// The counts of one event.
#[derive(Clone, Default)]
pub struct ExactCounts {
    pub kept: Vec<ExactCount>,
    /// For each phase, the sum of the counts that `--ignore` left out.
    pub ignored: [u64; 3],
}

pub fn by_site(
    kind: EventKind,
    by_place: &CountsByPlace,
    names: &Names,
    modules: &Modules,
    ignored: &Ignored,
) -> Result<ExactCounts, UnusableCounts> {
    let mut totals = BTreeMap::<_, Executions>::new();
    for (&(phase, place), &runs) in by_place {
        *totals.entry((phase, names.site_of(place))).or_default() += runs;
    }
    let uses_watched_calls = match kind.is_modelled() {
        true => ignored.modelled_uses_watched_calls?,
        false => ignored.uses_watched_calls(totals.keys().map(|&(_, site)| site))?,
    };
    let mut left_out = [0_u64; 3];
    let mut leave_out = |phase: Phase, count| {
        left_out[phase as usize] = left_out[phase as usize].saturating_add(count);
    };
    let exact = |((phase, site), runs): (_, Executions)| {
        let beneath = if uses_watched_calls { runs.beneath_ignored } else { 0 };
        leave_out(phase, beneath);
        ExactCount { phase, site, count: runs.all - beneath, entries: Some(0) }
    };
    let mut kept: Vec<_> = totals.into_iter().map(exact).collect();
    // Both steps need how often each instruction ran, which counts of misses or cycles do not say.
    if kind == EventKind::Instructions {
        count_entries(&mut kept, names, modules);
        // Helpers that ignored code calls have been left out already.
        let is_left_out = |site, is_call| is_call && uses_watched_calls && ignored.contains(site);
        charge_helpers(&mut kept, names, modules, is_left_out);
    }
    for count in kept.iter_mut().filter(|count| ignored.contains(count.site)) {
        leave_out(count.phase, std::mem::take(&mut count.count));
    }
    // A zero count stays if it has entries: a function may start with an inlined copy of an ignored one.
    kept.retain(|it| it.count > 0 || it.entries != Some(0));
    Ok(ExactCounts { kept, ignored: left_out })
}

/// Fills in the entries at each function's first instruction.
fn count_entries(counts: &mut [ExactCount], names: &Names, modules: &Modules) {
    let site = |id: SiteId| &names.sites[id as usize];
    let by_code: FxHashMap<_, _> =
        counts.iter().map(|it| ((it.phase, site(it.site).code), it.count)).collect();
    for count in counts.iter_mut().filter(|count| site(count.site).is_entry) {
        let Some((module, start)) = site(count.site).code else { continue };
        let Some((binary, symbols)) = modules.0[module as usize].code() else { continue };
        let key = |address| (count.phase, Some((module, LinkedAddress(address))));
        let executions = |address| by_code.get(&key(address)).copied().unwrap_or(0);
        count.entries = Function::at(binary, symbols, start.0).entries(executions);
    }
}

/// Moves the counts in helpers to the instructions that called or jumped there. A helper is code
/// that a compiler shares between functions to save space. It has no branches, so each of its
/// instructions ran once for each execution of such a call. An instruction is skipped if
/// `is_left_out(site, is_call)`.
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
        if own.clone().next().is_none() {
            continue;
        }
        let Some((binary, symbols)) = module.code() else { continue };
        let helpers = Helpers::of(binary, symbols);
        if helpers.is_empty() {
            continue;
        }
        for (&(_, phase, address), &caller) in own {
            let Some((is_call, path)) = helpers.run_from(address) else { continue };
            if is_left_out(counts[caller].site, is_call) {
                continue;
            }
            let runs = counts[caller].count;
            for range in path {
                let range = (number, phase, range.start)..(number, phase, range.end);
                for (_, &index) in places.range(range) {
                    let moved = runs.min(counts[index].count);
                    counts[index].count -= moved;
                    counts[caller].count += moved;
                    if counts[index].count == 0 {
                        counts[index].entries = Some(0);
                    }
                }
            }
        }
    }
}
