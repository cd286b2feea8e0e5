//! Builds the [`Model`] from a raw profile and the guest's executables.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use itertools::Itertools;
use qperf_binary::{ElfArgument, SourceCounts};
use rustc_hash::FxHashMap;

use super::counts::{self, ExactCounts};
use super::coverage::source_counts;
use super::handlers::handlers;
use super::ignored::{IgnoreOutcome, Ignored, sites_of_functions};
use super::locks::lock_names;
use super::loops::Loops;
use super::modules::{Image, Module, Modules};
use super::names::{Names, SiteId};
use super::paths::PathStacks;
use super::sources::{Quotes, Sources};
use super::stack_bounds::stack_bounds;
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

/// A recording, with everything that had to be looked up in its executables.
pub struct Model {
    pub raw: RawProfile,
    pub names: Names,
    /// The file of each module.
    pub images: Vec<Image>,
    /// The exact counts of each event that has any, by the event and the benchmark, which is `None` for
    /// the whole run. Counts by path stay in `raw`.
    pub counts: FxHashMap<(usize, Option<usize>), Result<ExactCounts, UnusableCounts>>,
    /// What `--ignore` does to each of the raw stacks.
    pub outcomes: Vec<IgnoreOutcome>,
    pub paths: PathStacks,
    /// For each site of an instruction, whether `--ignore` leaves it out.
    pub is_ignored: Vec<bool>,
    /// For each site of an instruction, whether `--waiting` names its function.
    pub is_waiting: Vec<bool>,
    pub loops: Loops,
    /// For each piece of code, those of its instructions that may wait or that start a loop's round.
    pub notable: Vec<Vec<SiteId>>,
    /// The names of locks, by running address.
    pub lock_names: FxHashMap<u64, String>,
    /// The handler that each traced function chose for each key, by that function's index.
    pub handlers: BTreeMap<(u8, u64), String>,
    /// The memory of each stack for which that is known, by the stack's id.
    pub stack_bounds: BTreeMap<u64, Range<u64>>,
    /// Warnings about the run's set-up and about the ELFs that were given.
    pub warnings: Vec<String>,
    pub sources: Sources,
    quotes: OnceLock<Quotes>,
}

impl Model {
    /// Names the recording's addresses, and closes the ELFs again. `ignore` names the functions to
    /// leave out and `waiting` those that only wait. The model adds its own warnings to `warnings`.
    pub fn new(
        raw: RawProfile,
        elfs: &[ElfArgument],
        [ignore, waiting]: [&[String]; 2],
        sources: Sources,
        mut warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let modules = Modules::match_up(&raw, elfs, &mut warnings)?;
        let mut names = Names::new(&raw.places, &modules);
        let ignored = Ignored::new(ignore, &raw, &modules, &names)?;
        let outcomes = ignored.outcomes(&raw);
        let counts_of = |event: usize, benchmark| {
            let kind = raw.header.settings.events[event].kind;
            let by_site = |it| counts::by_site(kind, it, &names, &modules, &ignored);
            let phased = raw.tally(event, benchmark).counts.as_ref()?;
            let counts = phased.checked(raw.is_whole());
            Some(match phased.by_path {
                Some(_) => counts.map(|_| ExactCounts::default()),
                None => counts.and_then(by_site),
            })
        };
        let scopes = (0..raw.suite.benchmarks.len()).map(Some).chain([None]);
        let keys = (0..raw.samples.len()).cartesian_product(scopes);
        let counts = keys.filter_map(|key| Some((key, counts_of(key.0, key.1)?))).collect();
        let images = modules.0.iter().map(Module::image).collect();
        let is_ignored = ignored.is_wanted;
        let is_waiting = sites_of_functions(waiting, &names, &modules)?;
        let loops = Loops::new(&raw, &names, &modules);
        let is_notable = |site: &SiteId| {
            is_waiting[*site as usize]
                || loops.roles.contains_key(site)
                || loops.headers.contains_key(site)
        };
        let of_code =
            |places: &[_]| places.iter().map(|&it| names.site_of(it)).filter(is_notable).collect();
        let notable = raw.places.code.iter().map(|places| of_code(places)).collect();
        let paths = PathStacks::new(&raw.places.paths, &mut names, &is_ignored, &loops);
        let lock_names = lock_names(&raw, &modules);
        let handlers = handlers(&raw, &names);
        let stack_bounds = stack_bounds(&raw, &modules);
        let quotes = OnceLock::new();
        Ok(Self {
            raw,
            names,
            images,
            counts,
            outcomes,
            paths,
            is_ignored,
            is_waiting,
            loops,
            notable,
            lock_names,
            handlers,
            stack_bounds,
            warnings,
            sources,
            quotes,
        })
    }

    /// How often the lines and functions of each source file ran. This reads all the DWARF again.
    pub fn source_counts(&self) -> BTreeMap<PathBuf, SourceCounts> {
        source_counts(&self.raw, &self.names, &self.images)
    }

    /// The text of each source line that the profile refers to. The files are read on first use.
    pub fn quotes(&self) -> &Quotes {
        self.quotes.get_or_init(|| {
            let frames = self.names.sites.iter().flat_map(|site| &site.frames);
            let lines = frames.filter_map(|frame| frame.source);
            self.sources.quote(lines.map(|(file, line)| (&*self.names.files[file as usize], line)))
        })
    }
}
