//! Finds a dependency of which both sides of a check get the user's one copy, although the change may
//! ask for another version of it. The file that names that version is the dependency's *pin*.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::regex;
use walkdir::WalkDir;

use super::source::{has_extension, is_compiled};
use super::workspace::Workspace;
use crate::job::Case;

/// The extensions of headers and documents. An edit to these cannot change a dependency's version.
const NOT_PINS: [&str; 5] = ["h", "hpp", "md", "rst", "adoc"];
/// Cargo and rustup keep each version in a folder of its own beneath these, so each side gets its own.
const VERSIONED_FOLDERS: [&str; 3] = ["registry", "checkouts", "rustlib"];

impl Workspace<'_> {
    /// Gives the dependency and the edited file. For code in `include`, any file but sources and
    /// documents may be the pin. For the modules of Zephyr's `west`, it is `west.yml`. For other source
    /// from outside the repository, it is such a file in which a version or a commit's id has changed.
    /// The base must have been built in the workspace.
    pub fn dependency_with_edited_pin(&self, case: &Case) -> Option<[PathBuf; 2]> {
        let is_code = |file: &Path| is_compiled(file) || has_extension(file, &["a"]);
        let has_code =
            |path: &&PathBuf| WalkDir::new(path).into_iter().flatten().any(|it| is_code(it.path()));
        let may_pin = |file: &&PathBuf| !is_compiled(file) && !has_extension(file, &NOT_PINS);
        let mut pins =
            self.differing.iter().filter(may_pin).filter(|it| self.root.join(it).exists());
        if let Some(dependency) = case.include.iter().find(has_code) {
            return Some([dependency.clone(), pins.next()?.clone()]);
        } else if let Some(west) =
            self.repository.root.parent().filter(|it| it.join(".west").exists())
        {
            return Some([west.into(), pins.find(|file| file.ends_with("west.yml"))?.clone()]);
        }
        let folder = self.outside_source.get()?.parent()?;
        let has_moved = |file: &&PathBuf| {
            !file.ends_with("Cargo.lock")
                && versions(&self.root.join(file)) != versions(&self.repository.root.join(file))
        };
        Some([folder.into(), pins.find(has_moved)?.clone()])
    }
}

/// Whether a compiled file stays at its path when another version of it is installed.
pub(super) fn is_unversioned_source(file: &Path) -> bool {
    is_compiled(file) && !file.iter().any(|part| VERSIONED_FOLDERS.iter().any(|it| part == *it))
}

/// The words of a text file that look like a version, such as `v2` or `1.4`, or like a commit's id.
fn versions(file: &Path) -> BTreeSet<String> {
    let version = regex!(r"\b(v\d+|v?\d+(\.\d+)+|[0-9a-f]{7,40})\b%?");
    let is_number = |word: &str| word.ends_with('%') || word.parse::<u64>().is_ok();
    let text = fs::read_to_string(file).unwrap_or_default();
    version
        .find_iter(&text)
        .map(|it| it.as_str())
        .filter(|it| !is_number(it))
        .map(String::from)
        .collect()
}
