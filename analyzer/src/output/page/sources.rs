//! The text of the source lines that were sampled, where the files are at hand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use super::data::Calls;
use crate::support::{printable, read_text};

/// Only source files are quoted: debug information can name any file, and the page gets passed around.
const EXTENSIONS: [&str; 14] =
    ["rs", "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "s", "asm", "inc", "zig", "adb", "ads"];
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARACTERS: usize = 120;

/// The text of each line that a frame names, by file and line number.
pub fn lines_of(calls: &Calls, recording: &Path) -> BTreeMap<u32, BTreeMap<u32, String>> {
    let mut wanted = BTreeMap::<u32, BTreeSet<u32>>::new();
    for &(_, file, line, _) in calls.frames.iter().filter(|&&(_, _, line, _)| line > 0) {
        wanted.entry(file).or_default().insert(line);
    }
    let recorded = recording.metadata().and_then(|metadata| metadata.modified()).ok();
    let found = wanted.into_iter().filter_map(|(file, numbers)| {
        let source = read_source(Path::new(&calls.files[file as usize]), recorded?)?;
        let lines = (1..).zip(source.lines()).filter(|(number, _)| numbers.contains(number));
        Some((file, lines.map(|(number, text)| (number, shown(text))).collect()))
    });
    found.collect()
}

/// A file that changed after the run may have other code on those lines.
fn read_source(path: &Path, recorded: SystemTime) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let (extension, metadata) = (path.extension()?.to_str()?, path.metadata().ok()?);
    let is_source = metadata.is_file() && EXTENSIONS.contains(&&*extension.to_ascii_lowercase());
    (is_source && metadata.modified().ok()? <= recorded)
        .then(|| read_text(&path, MAX_FILE_BYTES).ok())?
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
    fn only_source_files_that_are_no_newer_than_the_run_are_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let mut calls = Calls::default();
        for name in ["old.c", "edited.c", "notes.txt"] {
            let path = folder.path().join(name);
            fs::write(&path, "one\n\ttwo\nthree\n").unwrap();
            calls.frame("f", Some((path.to_str().unwrap(), 2)), false);
        }
        let recording = folder.path().join("recording");
        fs::write(&recording, "").unwrap();
        let edited = File::options().write(true).open(folder.path().join("edited.c")).unwrap();
        edited.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
        assert_eq!(lines_of(&calls, &recording), [(0, [(2, "two".into())].into())].into());
    }
}
