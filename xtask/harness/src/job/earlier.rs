//! A case as another commit runs it. That commit says how its kernel is built and booted, as a change
//! to that is a change to measure. All else comes from today's case, so that both are measured alike.

use std::path::Path;

use toml::Value;

use super::config::{Case, Config};

const GUEST_KEYS: [&str; 6] = ["build", "elf", "image", "command", "qemu-arg", "guest-status"];
/// These follow the kernel's own files and fields, but a commit from before they were set uses today's.
const NAMING_KEYS: [&str; 4] = ["symbols", "task-name", "task-id", "switch-at"];
/// A command of the user's own takes the place of these, or may.
const BOARD_KEYS: [&str; 2] = ["smp", "qemu"];

impl Config {
    /// The case that has the same name, or that has only been renamed.
    pub fn counterpart(&self, case: &Case) -> Option<&Case> {
        self.case(&case.name).or(self.cases.iter().find(|other| other.keys == case.keys))
    }
}

impl Case {
    /// It has no limits, as only today's are judged.
    pub fn with_guest_of(&self, earlier: &Self) -> Result<Self, String> {
        let has_command = [self, earlier].iter().any(|case| case.keys.contains_key("command"));
        let is_earlier = |key: &str| {
            GUEST_KEYS.contains(&key)
                || has_command && BOARD_KEYS.contains(&key)
                || NAMING_KEYS.contains(&key) && earlier.keys.contains_key(key)
        };
        let kept = self.keys.clone().into_iter().filter(|(key, _)| !is_earlier(key));
        let taken = earlier.keys.clone().into_iter().filter(|(key, _)| is_earlier(key));
        Self::parse(&self.name, kept.chain(taken).collect(), &[])
    }

    /// The case for a job in `folder`. `rewrite` gets each text that may hold an absolute path.
    pub fn moved_to(
        &self,
        folder: &Path,
        rewrite: impl Fn(&str) -> String,
    ) -> Result<Self, String> {
        let mut keys = self.keys.clone();
        let may_have_paths = |key: &str| GUEST_KEYS.contains(&key) || key == "symbols";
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
        let mut case = Self::parse(&self.name, keys, &[])?;
        let guest = &mut case.flags.guest;
        let files = guest.elf.iter_mut().map(|elf| &mut elf.path).chain(&mut guest.image);
        files.chain(&mut guest.symbols).for_each(|path| *path = folder.join(&path));
        Ok(case)
    }
}
