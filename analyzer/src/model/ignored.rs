//! What `--ignore` leaves out: the code of the named functions, and all that runs beneath it.

use qperf_binary::{Traps, is_call};
use qperf_format::address::{Code, CodeRanges, ModuleId};
use qperf_format::settings::FIRST_API_WITH_STACKS;

use super::modules::{Instruction, Modules};
use super::names::{Names, SiteId};
use crate::functions::Functions;
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

/// What becomes of the samples with one stack.
#[derive(Clone, Copy)]
pub enum Fate {
    Kept,
    /// A trap interrupted ignored code. The stack is kept from its handler on, at this depth.
    KeptFrom(usize),
    Ignored,
}

pub struct Ignored<'a> {
    modules: &'a Modules,
    names: &'a Names,
    /// For each site, whether it is in the code that is to be left out.
    is_wanted: Vec<bool>,
    /// The same for the code whose calls the plugin watched.
    was_watched: Vec<bool>,
    wants_nothing: bool,
    are_names_as_watched: bool,
}

impl<'a> Ignored<'a> {
    pub fn new(
        wanted: &[String],
        raw: &RawProfile,
        modules: &'a Modules,
        names: &'a Names,
    ) -> Result<Self, Error> {
        // The recording has the code of the functions that it ignored, which saves a long search.
        let recorded = &raw.header.settings.ignored;
        let by_recorded_id = |code: CodeRanges| {
            sites_where(names, modules, |(index, address)| {
                let module = modules.0[index as usize].id;
                module.is_some_and(|module| code.contains(Code { module, address }))
            })
        };
        let known = recorded.iter().filter(|function| wanted.contains(&function.name));
        let is_known = by_recorded_id(CodeRanges::union(known.map(|function| &function.code)));
        let watched = recorded.iter().filter(|_| raw.header.plugin_api >= FIRST_API_WITH_STACKS);
        let was_watched = by_recorded_id(CodeRanges::union(watched.map(|function| &function.code)));

        let mut others = wanted.to_vec();
        others.retain(|name| recorded.iter().all(|function| function.name != *name));
        let files = modules.0.iter().zip(0..).filter(|(module, _)| !module.is_shared());
        let opened =
            files.filter_map(|(it, n)| Some(((it.name.as_str(), it.binary.as_deref()?), n)));
        let (binaries, indexes): (Vec<_>, Vec<u32>) = opened.unzip();
        let found = Functions::of(binaries).ignored(&others)?;
        let found = CodeRanges::union(found.iter().map(|function| &function.code));
        let is_found = sites_where(names, modules, |(index, address)| {
            let id = indexes.binary_search(&index);
            id.is_ok_and(|id| found.contains(Code { module: ModuleId(id as u32), address }))
        });
        let is_wanted = is_known.iter().zip(is_found).map(|(known, found)| known | found).collect();
        let are_names_as_watched = raw.header.plugin_api >= FIRST_API_WITH_STACKS
            && others.is_empty()
            && recorded.iter().all(|function| wanted.contains(&function.name));
        let wants_nothing = wanted.is_empty();
        Ok(Self { modules, names, is_wanted, was_watched, wants_nothing, are_names_as_watched })
    }

    pub fn holds(&self, site: SiteId) -> bool {
        self.is_wanted[site as usize]
    }

    /// One for each of the recording's stacks. A handler is not beneath the code that it interrupts,
    /// as its work is the same wherever it lands.
    pub fn fates(&self, raw: &RawProfile) -> Vec<Fate> {
        let modules = self.modules.0.iter();
        let traps: Vec<_> = modules.map(|module| module.binary.as_deref().map(Traps::of)).collect();
        let fate = |places: &[_]| {
            let site = |depth: usize| self.names.site_of(places[depth]);
            let Some(last) = (0..places.len()).rfind(|&depth| self.holds(site(depth))) else {
                return Fate::Kept;
            };
            let code = |depth| self.names.sites[site(depth) as usize].code;
            let is_handler = |&depth: &usize| {
                code(depth).zip(code(depth - 1)).is_some_and(|((module, address), (_, below))| {
                    let traps = traps[module as usize].as_ref();
                    traps.is_some_and(|traps| traps.interrupted(address.0, below.0))
                })
            };
            (last + 1..places.len()).find(is_handler).map_or(Fate::Ignored, Fate::KeptFrom)
        };
        raw.places.stacks.iter().map(|stack| fate(&stack.places)).collect()
    }

    /// Whether what the plugin counted as beneath ignored calls is to be left out, given the sites
    /// that ran. It is of no use unless all that it watched is to be ignored, and no other call is.
    pub fn uses_watched_calls(
        &self,
        counted: impl Iterator<Item = SiteId>,
    ) -> Result<bool, UnusableCounts> {
        let (mut has_wanted_calls, mut differs) = (false, false);
        for site in counted.map(|site| site as usize) {
            let (is_wanted, was_watched) = (self.is_wanted[site], self.was_watched[site]);
            let is_wanted_call = is_wanted && self.may_be_call(site);
            has_wanted_calls |= is_wanted_call;
            // The plugin does not keep track within the code that it was told to ignore.
            differs |= if was_watched { !is_wanted } else { is_wanted_call };
        }
        match differs {
            true if has_wanted_calls => Err(UnusableCounts::CallsNotWatched),
            // The plugin also sees the calls that a kernel patches into its code.
            _ => Ok(self.is_wanted == self.was_watched || has_wanted_calls),
        }
    }

    /// The same for counts that do not show every call that ran.
    pub fn is_as_watched(&self) -> Result<bool, UnusableCounts> {
        match self.are_names_as_watched {
            _ if self.wants_nothing => Ok(false),
            true => Ok(true),
            false => Err(UnusableCounts::CallsNotWatched),
        }
    }

    fn may_be_call(&self, site: usize) -> bool {
        self.names.sites[site].code.is_some_and(|(module, address)| {
            let binary = self.modules.0[module as usize].binary.as_ref();
            binary.is_none_or(|binary| is_call(binary, address.0))
        })
    }
}

fn sites_where(names: &Names, modules: &Modules, holds: impl Fn(Instruction) -> bool) -> Vec<bool> {
    let is_held = |code| modules.in_files(code).any(&holds);
    names.sites.iter().map(|site| site.code.is_some_and(is_held)).collect()
}
