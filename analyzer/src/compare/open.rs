//! Opens the sides of a comparison, whatever kind of file each is.

use std::path::Path;

use super::snapshot::Snapshot;
use super::{baseline, folded_file};
use crate::query::{Options, Profile};
use crate::run::{RUN_FILE, Run};
use crate::support::{Error, read_text};

const MAX_BYTES: u64 = 512 << 20;

impl Snapshot {
    /// Each side is a run folder, a baseline or a folded file. If `check` judged the new run, or else
    /// the base, both are read under the options of that check, so the comparison is the same.
    pub fn open_pair(base: &Path, new: &Path) -> Result<[Self; 2], Error> {
        let run = |path: &Path| path.is_dir().then(|| Run::open(path)).transpose();
        let (base_run, new_run) = (run(base)?, run(new)?);
        let checked = new_run.iter().chain(&base_run).find(|run| !run.compared_with.is_empty());
        let options = checked.map_or(Ok(Options::default()), options_of)?;
        let open = |path, run: Option<Run>| match run {
            Some(run) => Ok(Self::of_run(&Profile::of_run(&run, &[], &options)?, &run)),
            None => Self::read(path),
        };
        Ok([open(base, base_run)?, open(new, new_run)?])
    }

    /// Reads a baseline or a folded file, whichever it is.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = read_text(path, MAX_BYTES)?;
        if baseline::is_baseline(&text) {
            return Self::parse_baseline(&text, path);
        }
        folded_file::parse(&text).map(Self::of_stacks).map_err(|reason| Error::stored(path, reason))
    }
}

fn options_of(run: &Run) -> Result<Options, Error> {
    Options::of_flags(&run.compared_with).map_err(|error| {
        let reason =
            format!("its compared_with is not valid ({}); run `check` again", error.kind());
        Error::stored(&run.folder.join(RUN_FILE), reason)
    })
}
