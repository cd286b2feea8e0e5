//! Gets the text of source lines, from the source files or from the copy that a run folder keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::run::Run;
use crate::support::{Error, StoredFormat, printable, read_text};

/// This file stores the source lines that ran, since the sources may later be edited or deleted.
pub const SOURCES_FILE: &str = "source-lines.json";

const FORMAT: StoredFormat = StoredFormat {
    version: 1,
    max_bytes: 512 << 20,
    cure: "remove it, and only source text is lost",
};
/// Only files with these extensions are quoted. Debug information could name any file, such as one
/// with secrets, and reports get shared.
const EXTENSIONS: [&str; 14] =
    ["rs", "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "s", "asm", "inc", "zig", "adb", "ads"];
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 120;

/// Text by file and line number.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quotes(BTreeMap<String, BTreeMap<u32, String>>);

#[derive(Serialize, Deserialize)]
struct Stored<Files> {
    files: Files,
}

#[derive(Default)]
pub struct Sources {
    kept: Quotes,
    recorded: Option<SystemTime>,
}

impl Quotes {
    pub fn get(&self, file: &str, line: u32) -> Option<&str> {
        Some(self.0.get(file)?.get(&line)?)
    }

    /// The content of `SOURCES_FILE`, unless there is nothing to keep.
    pub fn to_json(&self) -> Option<String> {
        let stored = FORMAT.with_version(Stored { files: self });
        (!self.0.is_empty()).then(|| serde_json::to_string(&stored).expect("plain data") + "\n")
    }
}

impl Sources {
    pub fn of_run(run: &Run) -> Result<Self, Error> {
        let path = &run.folder.join(SOURCES_FILE);
        let kept = if path.exists() { read_kept(path)? } else { Quotes::default() };
        Ok(Self { kept, recorded: run.time() })
    }

    /// The text of the given lines, except for lines that may have changed since the run.
    pub fn quote<'a>(&self, lines: impl Iterator<Item = (&'a str, u32)>) -> Quotes {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        lines.for_each(|(file, line)| _ = wanted.entry(file).or_default().insert(line));
        let quoted = wanted.into_iter().map(|(file, numbers)| {
            let source = self.read_unchanged(file).unwrap_or_default();
            let lines = Vec::from_iter(source.lines());
            let text = |number| line_of(&lines, number).or(self.kept.get(file, number).map(shown));
            let found = numbers.into_iter().filter_map(|number| Some((number, text(number)?)));
            (file.to_owned(), BTreeMap::from_iter(found))
        });
        Quotes(quoted.filter(|(_, lines)| !lines.is_empty()).collect())
    }

    /// Reads a source file, unless it changed after the run, which may have shifted its line numbers.
    fn read_unchanged(&self, file: &str) -> Option<String> {
        let path = Path::new(file).canonicalize().ok()?;
        let (extension, metadata) = (path.extension()?.to_str()?, path.metadata().ok()?);
        if !metadata.is_file() || !EXTENSIONS.contains(&&*extension.to_ascii_lowercase()) {
            return None;
        }
        let source = read_text(&path, MAX_FILE_BYTES).ok()?;
        let lines = Vec::from_iter(source.lines());
        let is_unchanged = match self.kept.0.get(file) {
            Some(kept) => kept.iter().all(|(&at, text)| line_of(&lines, at).as_ref() == Some(text)),
            None => metadata.modified().ok()? <= self.recorded?,
        };
        is_unchanged.then_some(source)
    }
}

fn read_kept(path: &Path) -> Result<Quotes, Error> {
    Ok(FORMAT.read_json::<Stored<_>>(path)?.files)
}

fn line_of(lines: &[&str], number: u32) -> Option<String> {
    lines.get(number.checked_sub(1)? as usize).copied().map(shown)
}

fn shown(line: &str) -> String {
    printable(&line.trim().replace('\t', " ")).chars().take(MAX_LINE_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::Duration;

    use super::*;

    #[test]
    fn version_1_opens() {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/source-lines-v1.json");
        assert_eq!(read_kept(&path).unwrap().get("review.c", 8), Some("spin(rounds / 4);"));
    }

    #[test]
    fn a_line_is_quoted_only_as_it_was_at_the_run() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["old.c", "edited.c", "notes.txt"].map(|name| folder.path().join(name));
        paths.iter().for_each(|path| fs::write(path, "one\r\n\ttwo\r\nthree\r\n").unwrap());
        let later = |seconds| SystemTime::now() + Duration::from_secs(seconds);
        File::options().write(true).open(&paths[1]).unwrap().set_modified(later(600)).unwrap();
        let files = paths.each_ref().map(|path| path.to_str().unwrap());
        let quote = |sources: &Sources, line| sources.quote(files.into_iter().zip([line; 3]));
        let texts = |sources: &Sources, line| {
            files.map(|file| quote(sources, line).get(file, line).unwrap_or("?").to_owned())
        };

        let mut sources = Sources { kept: Quotes::default(), recorded: Some(later(60)) };
        assert_eq!(texts(&sources, 2), ["two", "?", "?"]);
        sources.kept = quote(&sources, 2);
        assert_eq!(texts(&sources, 3), ["three", "?", "?"]);
        fs::write(&paths[0], "zero\none\ntwo\n").unwrap();
        assert_eq!([&texts(&sources, 2)[0], &texts(&sources, 3)[0]], ["two", "?"]);
    }
}
