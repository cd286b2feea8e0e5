//! A case as another commit runs it. That commit says how its kernel is built and booted, as a change
//! to that is a change to measure. All else comes from today's case, so that both are measured alike.

use std::path::Path;

use toml::{Table, Value};

use super::config::{CONFIG_FILE, Case, Config};
use crate::error::InputError;

/// These may hold paths.
const BUILD_KEYS: [&str; 5] = ["build", "elf", "image", "command", "qemu-arg"];
/// These say how the kernel behaves, as do the build keys.
const MANNER_KEYS: [&str; 3] = ["guest-status", "shell-prefix", "answer"];
/// These follow the kernel's own files and fields, but a commit from before they were set uses today's.
const NAMING_KEYS: [&str; 4] = ["symbols", "task-name", "task-id", "switch-at"];
/// A command of the user's own takes the place of these, or may.
const BOARD_KEYS: [&str; 2] = ["smp", "qemu"];
/// A change to these cannot hide a cost.
const HARMLESS_KEYS: [&str; 11] = [
    "timeout",
    "workload-timeout",
    "post-timeout",
    "schedules",
    "period",
    "max-depth",
    "include",
    "focus",
    "category",
    "top",
    "min-percent",
];

impl Config {
    /// The case that has the same name, or else the same keys.
    pub fn counterpart(&self, case: &Case) -> Option<&Case> {
        self.case(&case.name).or(self.cases.iter().find(|other| other.keys == case.keys))
    }
}

impl Case {
    /// This case's way of measuring, on the kernel of another. It has no limits.
    pub fn with_guest_of(&self, other: &Self) -> Result<Self, InputError> {
        let has = |key| [self, other].map(|case| case.keys.contains_key(key));
        let is_others = |key: &str| {
            BUILD_KEYS.contains(&key)
                || MANNER_KEYS.contains(&key)
                    && (key != "shell-prefix" || has("shell-prefix") == [true; 2])
                || has("command").contains(&true) && BOARD_KEYS.contains(&key)
                || NAMING_KEYS.contains(&key) && other.keys.contains_key(key)
        };
        self.remade(self.keys_with(other, is_others))
    }

    /// This case as it would be with the other's time limits, period and so on.
    pub fn operated_as(&self, other: &Self) -> Result<Self, InputError> {
        let is_harmless = |key: &str| HARMLESS_KEYS.contains(&key) || NAMING_KEYS.contains(&key);
        self.remade(self.keys_with(other, |key| is_harmless(key) && other.keys.contains_key(key)))
    }

    /// Whether the two would count the same work of one kernel.
    pub fn measures_as(&self, other: &Self) -> bool {
        let kinds =
            [&BUILD_KEYS[..], &MANNER_KEYS, &NAMING_KEYS, &HARMLESS_KEYS, &["qemu"]].concat();
        self.keys_with(other, |key| kinds.contains(&key)) == other.keys
    }

    /// How many keys the two have in common, with the same value.
    pub fn likeness(&self, other: &Self) -> usize {
        self.keys.iter().filter(|&(key, value)| other.keys.get(key) == Some(value)).count()
    }

    /// What the case says of its build, as text.
    pub fn guest_keys(&self) -> [Option<String>; BUILD_KEYS.len()] {
        BUILD_KEYS.map(|key| self.keys.get(key).map(Value::to_string))
    }

    /// The case for a job in `folder`. `rewrite` gets each text that may hold an absolute path.
    pub fn moved_to(
        &self,
        folder: &Path,
        rewrite: impl Fn(&str) -> String,
    ) -> Result<Self, InputError> {
        let mut keys = self.keys.clone();
        let may_have_paths = |key: &str| BUILD_KEYS.contains(&key) || key == "symbols";
        for (_, value) in keys.iter_mut().filter(|(key, _)| may_have_paths(key)) {
            let values = match value {
                Value::Array(values) => values,
                value => std::slice::from_mut(value),
            };
            for value in values {
                if let Value::String(text) = value {
                    *text = rewrite(text);
                }
            }
        }
        let mut case = self.remade(keys)?;
        let guest = &mut case.flags.guest;
        let files = guest.elf.iter_mut().map(|elf| &mut elf.path).chain(&mut guest.image);
        files.chain(&mut guest.symbols).for_each(|path| *path = folder.join(&path));
        Ok(case)
    }

    fn keys_with(&self, other: &Self, is_others: impl Fn(&str) -> bool) -> Table {
        let kept = self.keys.clone().into_iter().filter(|(key, _)| !is_others(key));
        kept.chain(other.keys.clone().into_iter().filter(|(key, _)| is_others(key))).collect()
    }

    fn remade(&self, keys: Table) -> Result<Self, InputError> {
        let unfit = |reason| InputError::Config { path: CONFIG_FILE.into(), reason };
        Self::parse(&self.name, keys, &[]).map_err(unfit)
    }
}
