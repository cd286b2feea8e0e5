//! Decides what `--ignore` leaves out: the code of the named functions, and all that they call.
//! Samples and counts by path show their callers. Counts by instruction alone do not, but in version 2
//! of the recording the plugin *watched* the calls of the functions that it was told to ignore.

use qperf_binary::{Traps, is_call};
use qperf_format::address::{Code, CodeRanges, ModuleId};
use qperf_format::settings::FIRST_API_WITH_MEMORY;

use super::modules::{Instruction, Modules};
use super::names::{Names, SiteId};
use crate::functions::Functions;
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

/// What `--ignore` does to the samples with one stack.
#[derive(Clone, Copy)]
pub enum IgnoreOutcome {
    Kept,
    /// A trap interrupted ignored code. The stack is kept from this depth, where the handler is.
    KeptFrom(usize),
    Ignored,
}

pub struct Ignored<'a> {
    modules: &'a Modules,
    names: &'a Names,
    /// For each site (a named instruction), whether it is in the code that is to be left out.
    pub is_wanted: Vec<bool>,
    /// For each site, whether it is in code whose calls the plugin watched.
    was_watched: Vec<bool>,
    /// The answer of `uses_watched_calls` for misses and cycles. Their counts do not show every call
    /// that ran, so the functions to ignore must be exactly those that the plugin watched.
    pub modelled_uses_watched_calls: Result<bool, UnusableCounts>,
}

impl<'a> Ignored<'a> {
    pub fn new(
        wanted: &[String],
        raw: &RawProfile,
        modules: &'a Modules,
        names: &'a Names,
    ) -> Result<Self, Error> {
        // The header lists the code of the functions ignored while recording, which saves a search.
        let recorded = &raw.header.settings.ignored;
        let by_recorded_id = |code: CodeRanges| {
            sites_where(names, modules, |(index, address)| {
                let module = modules.0[index as usize].id;
                module.is_some_and(|module| code.contains(Code { module, address }))
            })
        };
        let known = recorded.iter().filter(|function| wanted.contains(&function.name));
        let is_known = by_recorded_id(CodeRanges::union(known.map(|function| &function.code)));
        let can_watch = raw.header.plugin_api >= FIRST_API_WITH_MEMORY;
        let watched = if can_watch { &recorded[..] } else { &[] };
        let was_watched = by_recorded_id(CodeRanges::union(watched.iter().map(|it| &it.code)));

        let mut others = wanted.to_vec();
        others.retain(|name| recorded.iter().all(|function| function.name != *name));
        let is_found = sites_of_functions(&others, names, modules)?;
        let is_wanted = is_known.iter().zip(is_found).map(|(known, found)| known | found).collect();
        let are_names_as_watched = can_watch
            && others.is_empty()
            && recorded.iter().all(|function| wanted.contains(&function.name));
        let modelled_uses_watched_calls = match wanted.is_empty() || are_names_as_watched {
            true => Ok(!wanted.is_empty()),
            false => Err(UnusableCounts::CallsNotWatched),
        };
        Ok(Self { modules, names, is_wanted, was_watched, modelled_uses_watched_calls })
    }

    pub fn contains(&self, site: SiteId) -> bool {
        self.is_wanted[site as usize]
    }

    /// The outcome for each of the recording's stacks. A trap's handler is kept even if it
    /// interrupted ignored code, because the handler's work is the same wherever the trap lands.
    pub fn outcomes(&self, raw: &RawProfile) -> Vec<IgnoreOutcome> {
        let modules = self.modules.0.iter();
        let traps: Vec<_> = modules.map(|module| module.binary.as_deref().map(Traps::of)).collect();
        let outcome = |places: &[_]| {
            let site = |depth: usize| self.names.site_of(places[depth]);
            let Some(last) = (0..places.len()).rfind(|&depth| self.contains(site(depth))) else {
                return IgnoreOutcome::Kept;
            };
            let code = |depth| self.names.sites[site(depth) as usize].code;
            let is_handler = |&depth: &usize| {
                code(depth).zip(code(depth - 1)).is_some_and(|((module, address), (_, below))| {
                    let traps = traps[module as usize].as_ref();
                    traps.is_some_and(|traps| traps.interrupted(address.0, below.0))
                })
            };
            let handler = (last + 1..places.len()).find(is_handler);
            handler.map_or(IgnoreOutcome::Ignored, IgnoreOutcome::KeptFrom)
        };
        raw.places.stacks.iter().map(|stack| outcome(&stack.places)).collect()
    }

    /// Whether to subtract what the plugin counted beneath watched calls, given the sites that ran. That
    /// count is usable only if the watched code is all to be ignored, and includes every ignored call.
    pub fn uses_watched_calls(
        &self,
        counted: impl Iterator<Item = SiteId>,
    ) -> Result<bool, UnusableCounts> {
        let (mut has_wanted_calls, mut differs) = (false, false);
        for site in counted.map(|site| site as usize) {
            let (is_wanted, was_watched) = (self.is_wanted[site], self.was_watched[site]);
            let is_wanted_call = is_wanted && self.may_be_call(site);
            has_wanted_calls |= is_wanted_call;
            // The plugin keeps no separate counts within watched code.
            differs |= if was_watched { !is_wanted } else { is_wanted_call };
        }
        match differs {
            true if has_wanted_calls => Err(UnusableCounts::CallsNotWatched),
            // The plugin also sees the calls that a kernel patches into its code.
            _ => Ok(self.is_wanted == self.was_watched || has_wanted_calls),
        }
    }

    fn may_be_call(&self, site: usize) -> bool {
        self.names.sites[site].code.is_some_and(|(module, address)| {
            let binary = self.modules.0[module as usize].binary.as_ref();
            binary.is_none_or(|binary| is_call(binary, address.0))
        })
    }
}

/// For each site, whether it is in one of the `wanted` functions or in an inlined copy of one.
pub fn sites_of_functions(
    wanted: &[String],
    names: &Names,
    modules: &Modules,
) -> Result<Vec<bool>, Error> {
    let files = modules.0.iter().zip(0..).filter(|(module, _)| !module.is_shared());
    let opened = files.filter_map(|(it, n)| Some(((it.name.as_str(), it.binary.as_deref()?), n)));
    let (binaries, indexes): (Vec<_>, Vec<u32>) = opened.unzip();
    let found = Functions::of(binaries).ignored(wanted)?;
    let found = CodeRanges::union(found.iter().map(|function| &function.code));
    Ok(sites_where(names, modules, |(index, address)| {
        let id = indexes.binary_search(&index);
        id.is_ok_and(|id| found.contains(Code { module: ModuleId(id as u32), address }))
    }))
}

/// For each site, whether `test` is true of its instruction in any file that it may come from.
fn sites_where(names: &Names, modules: &Modules, test: impl Fn(Instruction) -> bool) -> Vec<bool> {
    let passes = |code| modules.in_files(code).any(&test);
    names.sites.iter().map(|site| site.code.is_some_and(passes)).collect()
}
