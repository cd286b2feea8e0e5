//! Relates a case of `qperf.toml` to the same case at another commit, for `check --base` and `bisect`.
//!
//! Each commit says how its own kernel is built and booted, as a change to that is a change to measure.
//! All other settings come from one of the two cases, so that both commits are measured alike.

use std::path::Path;

use super::config::{CONFIG_FILE, Case, Config, unusable};
use super::flags::{BEHAVIOR, BOARD, BUILD, HARMLESS, NAMING, PATH};
use super::layer::{Key, Layer};
use crate::error::InputError;

impl Config {
    /// The case that has the same name, or else the same keys.
    pub fn counterpart(&self, case: &Case) -> Option<&Case> {
        self.case(&case.name).or(self.cases.iter().find(|other| other.keys == case.keys))
    }
}

impl Case {
    /// This case's way of measuring, on the kernel of `other`. The result has no limits.
    pub fn with_guest_of(&self, other: &Self) -> Result<Self, InputError> {
        let has = |name| [self, other].map(|case| case.keys.has(name));
        let keys = self.mixed_keys(other, |key| match key.name() {
            // A prompt is valid only with a command to type, so both cases must have a prompt.
            "shell-prefix" => has("shell-prefix") == [true; 2],
            // If the other commit does not set a key such as `task-name`, this case's value applies.
            name if key.is(NAMING) => other.keys.has(name),
            _ if key.is(BOARD) => has("command").contains(&true),
            _ => key.is(BUILD) || key.is(BEHAVIOR),
        });
        self.with_keys(keys)
    }

    /// This case with the [`HARMLESS`] and [`NAMING`] keys that `other` sets, such as time limits.
    pub fn operated_as(&self, other: &Self) -> Result<Self, InputError> {
        let is_taken =
            |key: Key| (key.is(HARMLESS) || key.is(NAMING)) && other.keys.has(key.name());
        self.with_keys(self.mixed_keys(other, is_taken))
    }

    /// Whether the two cases would count the same work of one kernel.
    pub fn measures_as(&self, other: &Self) -> bool {
        let decides_work = |key: Key| {
            let properties = [BUILD, BEHAVIOR, NAMING, HARMLESS];
            key.name() != "qemu" && !properties.iter().any(|property| key.is(property))
        };
        self.keys.only(decides_work) == other.keys.only(decides_work)
    }

    /// How many keys the two cases have in common, with the same value.
    pub fn likeness(&self, other: &Self) -> usize {
        self.keys.count_shared(&other.keys)
    }

    /// The settings that say how the kernel is built and booted.
    pub fn guest_keys(&self) -> Layer {
        self.keys.only(|key| key.is(BUILD))
    }

    /// The case for a copy of the project in `folder`. `rewrite` gets each text that may hold an
    /// absolute path into the original.
    pub fn moved_to(
        &self,
        folder: &Path,
        rewrite: impl Fn(&str) -> String,
    ) -> Result<Self, InputError> {
        let mut keys = self.keys.clone();
        for (key, value) in keys.values_mut() {
            if key.is(PATH) {
                *value = folder.join(rewrite(&value.to_string_lossy())).into();
            } else if key.is(BUILD) {
                *value = rewrite(&value.to_string_lossy()).into();
            }
        }
        self.with_keys(keys)
    }

    /// This case's keys, but each that `is_taken` picks is as in `other`, whether set or unset.
    fn mixed_keys(&self, other: &Self, is_taken: impl Fn(Key) -> bool) -> Layer {
        let kept = self.keys.only(|key| !is_taken(key));
        kept.inheriting(&other.keys.only(is_taken))
    }

    fn with_keys(&self, keys: Layer) -> Result<Self, InputError> {
        Self::new(&self.name, keys).map_err(|reason| unusable(CONFIG_FILE.as_ref(), &reason))
    }
}
