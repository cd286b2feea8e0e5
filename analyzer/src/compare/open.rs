//! Opens the sides of a comparison, whatever kind of file each is.

use std::fs::File;
use std::path::Path;

use qperf_format::recording::Reader;

use super::schedules::Schedules;
use super::snapshot::Snapshot;
use super::{baseline, folded_file};
use crate::query::{Options, Profile};
use crate::run::{RECORDING_FILE, RUN_FILE, Run};
use crate::support::{Error, printable, read_text};

const MAX_BYTES: u64 = 512 << 20;

impl Snapshot {
    /// Each side is a run folder, a baseline or a folded file. If `check` judged the new run or it has
    /// schedules, or else the base, both are read under that run's options, so the comparison is the same.
    pub fn open_pair(base: &Path, new: &Path) -> Result<[Self; 2], Error> {
        let run = |path: &Path| path.is_dir().then(|| Run::open(path)).transpose();
        let (base_run, new_run) = (run(base)?, run(new)?);
        let checked = new_run.iter().chain(&base_run).find(|run| !run.compared_with.is_empty());
        let options = checked.map_or(Ok(Options::default()), options_of)?;
        let open = |path, run: Option<Run>| match run {
            Some(run) => Self::of_stored_run(&run, &options),
            None => Self::read(path),
        };
        Ok([open(base, base_run)?, open(new, new_run)?])
    }

    /// A run keeps the `--ignore` that it was recorded with, as its exact counts hold for no other.
    fn of_stored_run(run: &Run, options: &Options) -> Result<Self, Error> {
        let options = &Options { ignore: ignored_when_recorded(run)?, ..options.clone() };
        let first = Self::of_run(&Profile::of_run(run, &[], options)?, run);
        let Some(schedules) = Schedules::open(&run.folder)? else { return Ok(first) };
        let [stored, wanted] =
            [schedules.compared_with.clone(), options.comparison_flags()].map(|mut flags| {
                flags.sort();
                if flags.is_empty() {
                    "no flags".into()
                } else {
                    printable(&flags.join(" ")).into_owned()
                }
            });
        if stored != wanted {
            return Err(Error::Incomparable(format!(
                "the schedules of {} were measured with {stored}, and the other run with {wanted}; \
                 record both with the same flags",
                run.folder.display()
            )));
        }
        Ok(schedules.average(first))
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

fn ignored_when_recorded(run: &Run) -> Result<Vec<String>, Error> {
    let path = &run.folder.join(RECORDING_FILE);
    let file = File::open(path).map_err(Error::reading(path))?;
    let reader = Reader::open(file).map_err(|error| Error::opening(path, error))?;
    Ok(reader.header().settings.ignored.iter().map(|function| function.name.clone()).collect())
}

fn options_of(run: &Run) -> Result<Options, Error> {
    Options::of_flags(&run.compared_with).map_err(|error| {
        let reason =
            format!("its compared_with is not valid ({}); run `check` again", error.kind());
        Error::stored(&run.folder.join(RUN_FILE), reason)
    })
}
