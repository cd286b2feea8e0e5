//! Names for cache entries that change whenever one of the entry's inputs does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};

use super::checkout::source_files;

/// A hash of the inputs of a build or a lint. It displays as hexadecimal digits.
#[derive(Clone, Default)]
pub(crate) struct ContentKey(DefaultHasher);

impl ContentKey {
    pub fn value(mut self, value: impl Hash) -> Self {
        value.hash(&mut self.0);
        self
    }

    /// Adds a source file, or all of those in a folder. Their paths count too, because debug
    /// information holds them.
    pub fn sources(self, path: &Path) -> Result<Self> {
        source_files(path)?.into_iter().try_fold(self, |key, file| {
            let bytes =
                fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            Ok(key.value((file, bytes)))
        })
    }

    /// Adds an installed program by its size and date, as a compiler is too large to read.
    pub fn program(self, path: &Path) -> Result<Self> {
        let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(self.value((path, file.len(), file.modified()?)))
    }
}

impl fmt::Display for ContentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0.finish())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_key_follows_the_sources_and_ignores_build_output() {
        let folder = tempfile::tempdir().unwrap();
        let key = || ContentKey::default().sources(folder.path()).unwrap().to_string();
        let key_after_writing = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            key()
        };
        let first = key_after_writing("board/start.S", "nop");
        assert_eq!(key_after_writing("board/start.S", "nop"), first);
        assert_eq!(key_after_writing("target/start.o", "built"), first);

        let edited = key_after_writing("board/start.S", "ret");
        let added = key_after_writing("empty.h", "");
        fs::rename(folder.path().join("empty.h"), folder.path().join("other.h")).unwrap();
        assert_eq!(BTreeSet::from([first, edited, added, key()]).len(), 4);
    }
}
