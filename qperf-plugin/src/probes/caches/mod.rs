//! Runs every fetch, load and store through a model of caches and a TLB, to sample and count its
//! misses and the cycles that follow from them.

mod data;
mod fetch;
mod hierarchy;
mod meters;
mod model;
mod physical;
mod sets;

use super::probe::{Probe, Translation};
pub use model::{Caches, CountMiss};

impl Probe for Caches {
    fn is_costly(&self) -> bool {
        true
    }

    fn attach(&'static self, translation: &Translation) {
        fetch::attach(self, translation);
        if self.needs_data {
            data::attach(self, translation);
        }
    }

    fn on_enabled(&self) {
        self.hierarchy.clear();
        self.physical.forget();
    }
}
