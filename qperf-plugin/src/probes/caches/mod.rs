//! Runs every fetch, load and store through a model of caches and a TLB, to sample and count its
//! misses and the cycles that follow from them.

mod data;
mod fetch;
mod hierarchy;
mod meters;
mod model;
mod physical;
mod sets;
mod tallies;

use qperf_format::cache::{CacheModel, Level};
use qperf_format::event::EventKind;
use qperf_format::recording::InstructionCount;
use qperf_format::settings::Settings;

use super::probe::{Probe, Translation};
use crate::sampling::Samplers;
use model::Model;

pub struct Caches {
    model: Model,
    needs_data: bool,
}

impl Caches {
    /// `is_beneath` says whether the running block is beneath a call of an ignored function.
    pub fn new(
        samplers: &'static Samplers,
        settings: &Settings,
        parameters: &CacheModel,
        is_beneath: fn() -> bool,
    ) -> Self {
        let needs_data =
            |kind: EventKind| kind.is_modelled() && kind != EventKind::Miss(Level::Instructions);
        Self {
            model: Model::new(samplers, &settings.events, parameters, is_beneath),
            needs_data: settings.events.iter().any(|event| needs_data(event.kind)),
        }
    }

    /// For each level, how often each instruction missed it since this was last asked.
    pub fn take(&self) -> [Vec<InstructionCount>; 4] {
        self.model.tallies.take()
    }
}

impl Probe for Caches {
    fn attach(&'static self, translation: &Translation) {
        fetch::attach(&self.model, translation);
        if self.needs_data {
            data::attach(&self.model, translation);
        }
    }

    fn on_enabled(&self) {
        self.model.hierarchy.clear();
        self.model.physical.forget();
    }
}
