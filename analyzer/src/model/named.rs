//! The one model that every query is answered from.

use std::sync::OnceLock;

use qperf_binary::ElfArgument;
use rustc_hash::FxHashMap;

use super::counts::{self, ExactCounts};
use super::ignored::{Fate, Ignored};
use super::locks::lock_names;
use super::modules::{Image, Module, Modules};
use super::names::Names;
use super::sources::{Quotes, Sources};
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

pub struct Model {
    pub raw: RawProfile,
    pub names: Names,
    /// One for each module.
    pub images: Vec<Image>,
    /// For each event, its exact counts if it was recorded with any.
    pub counts: Vec<Option<Result<ExactCounts, UnusableCounts>>>,
    /// One for each of the raw stacks.
    pub fates: Vec<Fate>,
    /// By address.
    pub lock_names: FxHashMap<u64, String>,
    /// Doubts about the run's set-up and about the ELFs that were given.
    pub warnings: Vec<String>,
    pub sources: Sources,
    quotes: OnceLock<Quotes>,
}

impl Model {
    /// The ELFs are closed again when this returns. `ignore` names the functions to leave out, and
    /// `warnings` are those known so far.
    pub fn new(
        raw: RawProfile,
        elfs: &[ElfArgument],
        ignore: &[String],
        sources: Sources,
        mut warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let modules = Modules::match_up(&raw, elfs, &mut warnings)?;
        let names = Names::new(&raw.places, &modules);
        let ignored = Ignored::new(ignore, &raw, &modules, &names)?;
        let fates = ignored.fates(&raw);
        let counts = raw.tallies.iter().zip(&raw.header.settings.events).map(|(tally, event)| {
            let by_place = tally.counts.as_ref()?.checked(raw.is_whole());
            Some(
                by_place.and_then(|it| counts::by_site(event.kind, it, &names, &modules, &ignored)),
            )
        });
        let (counts, images) = (counts.collect(), modules.0.iter().map(Module::image).collect());
        let lock_names = lock_names(&raw, &modules);
        let quotes = OnceLock::new();
        Ok(Self { raw, names, images, counts, fates, lock_names, warnings, sources, quotes })
    }

    /// The text of each line that a site names.
    pub fn quotes(&self) -> &Quotes {
        self.quotes.get_or_init(|| {
            let frames = self.names.sites.iter().flat_map(|site| &site.frames);
            let lines = frames.filter_map(|frame| frame.source);
            self.sources.quote(lines.map(|(file, line)| (&*self.names.files[file as usize], line)))
        })
    }
}
