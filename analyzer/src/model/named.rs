//! The one model that every query is answered from.

use qperf_binary::ElfArgument;

use super::counts::{self, ExactCount};
use super::modules::{Image, Module, Modules};
use super::names::Names;
use crate::raw::{RawProfile, UnusableCounts};
use crate::support::Error;

pub struct Model {
    pub raw: RawProfile,
    pub names: Names,
    /// One for each module.
    pub images: Vec<Image>,
    /// For each event, its exact counts if it was recorded with any.
    pub counts: Vec<Option<Result<Vec<ExactCount>, UnusableCounts>>>,
    /// Doubts about the run's set-up and about the ELFs that were given.
    pub warnings: Vec<String>,
}

impl Model {
    /// The ELFs are closed again when this returns. `warnings` are those known so far.
    pub fn new(
        raw: RawProfile,
        elfs: &[ElfArgument],
        mut warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let modules = Modules::match_up(&raw, elfs, &mut warnings)?;
        let names = Names::new(&raw.places, &modules);
        let counts = raw.tallies.iter().map(|tally| {
            let by_place = tally.counts.as_ref()?.checked(raw.is_whole());
            Some(by_place.map(|by_place| counts::by_site(by_place, &names, &modules)))
        });
        let (counts, images) = (counts.collect(), modules.0.iter().map(Module::image).collect());
        Ok(Self { raw, names, images, counts, warnings })
    }
}
