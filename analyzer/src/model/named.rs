//! Builds the [`Model`] from a raw profile and the guest's executables.

use std::sync::OnceLock;

use qperf_binary::ElfArgument;
use rustc_hash::FxHashMap;

use super::counts::{self, ExactCounts};
use super::ignored::{IgnoreOutcome, Ignored, sites_of_functions};
use super::locks::lock_names;
use super::loops::Loops;
use super::modules::{Image, Module, Modules};
use super::names::Names;
use super::paths::PathStacks;
use super::sources::{Quotes, Sources};
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

/// A recording, with everything that had to be looked up in its executables.
pub struct Model {
    pub raw: RawProfile,
    pub names: Names,
    /// The file of each module.
    pub images: Vec<Image>,
    /// For each event, its exact counts if it was recorded with any. Counts by path stay in `raw`.
    pub counts: Vec<Option<Result<ExactCounts, UnusableCounts>>>,
    /// What `--ignore` does to each of the raw stacks.
    pub outcomes: Vec<IgnoreOutcome>,
    pub paths: PathStacks,
    /// For each site of an instruction, whether `--ignore` leaves it out.
    pub is_ignored: Vec<bool>,
    /// For each site of an instruction, whether `--waiting` names its function.
    pub is_waiting: Vec<bool>,
    pub loops: Loops,
    /// The names of locks, by running address.
    pub lock_names: FxHashMap<u64, String>,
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
        let counts = raw.samples.iter().zip(&raw.header.settings.events).map(|(tally, event)| {
            let by_site = |it| counts::by_site(event.kind, it, &names, &modules, &ignored);
            let phased = tally.counts.as_ref()?;
            let counts = phased.checked(raw.is_whole());
            Some(match phased.by_path {
                Some(_) => counts.map(|_| ExactCounts::default()),
                None => counts.and_then(by_site),
            })
        });
        let (counts, images) = (counts.collect(), modules.0.iter().map(Module::image).collect());
        let is_ignored = ignored.is_wanted;
        let is_waiting = sites_of_functions(waiting, &names, &modules)?;
        let loops = Loops::new(&raw, &names, &modules);
        let paths = PathStacks::new(&raw.places.paths, &mut names, &is_ignored, &loops);
        let lock_names = lock_names(&raw, &modules);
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
            lock_names,
            warnings,
            sources,
            quotes,
        })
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
