//! Opens the sides of a comparison, whatever kind of file each is.

use std::fs::File;
use std::path::Path;

use qperf_format::recording::Reader;

use super::origin::Origin;
use super::schedules::Schedules;
use super::snapshot::Snapshot;
use super::{baseline, folded_file};
use crate::query::{Options, Profile};
use crate::run::{RECORDING_FILE, RUN_FILE, Run};
use crate::support::{Error, printable, read_text};

const MAX_BYTES: u64 = 512 << 20;

enum Side<'a> {
    Run(Box<Run>),
    File(&'a Path, Box<Snapshot>),
}

impl<'a> Side<'a> {
    fn open(path: &'a Path) -> Result<Self, Error> {
        Ok(match path.is_dir() {
            true => Self::Run(Run::open(path)?.into()),
            false => Self::File(path, Snapshot::read(path)?.into()),
        })
    }

    /// The options that it was measured under, if it states any.
    fn options(&self) -> Result<Option<Options>, Error> {
        let (path, flags) = match self {
            Self::Run(run) => (run.folder.join(RUN_FILE), Some(&run.compared_with)),
            Self::File(path, it) => (path.into(), it.conditions.as_ref().map(|it| &it.filters)),
        };
        let options = flags.filter(|flags| !flags.is_empty()).map(|flags| Options::of_flags(flags));
        options.transpose().map_err(|error| {
            let reason = format!("its filters are not valid ({}); run `check` again", error.kind());
            Error::stored(&path, reason)
        })
    }
}

impl Snapshot {
    /// Each side is a run folder, a baseline or a folded file. Runs are read under one set of options:
    /// those under which `check` judged the new run or its schedules were measured, or else the base's.
    pub fn open_pair(base: &Path, new: &Path) -> Result<[Self; 2], Error> {
        let (base, new) = (Side::open(base)?, Side::open(new)?);
        let options = new.options()?.or(base.options()?).unwrap_or_default();
        let read = |side| match side {
            Side::Run(run) => Self::of_stored_run(&run, &options),
            Side::File(_, snapshot) => Ok(*snapshot),
        };
        Ok([read(base)?, read(new)?])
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
        let stacks = folded_file::parse(&text).map_err(|reason| Error::stored(path, reason))?;
        Ok(Self { origin: Origin::of_file("folded file", path), ..Self::of_stacks(stacks) })
    }
}

fn ignored_when_recorded(run: &Run) -> Result<Vec<String>, Error> {
    let path = &run.folder.join(RECORDING_FILE);
    let file = File::open(path).map_err(Error::reading(path))?;
    let reader = Reader::open(file).map_err(|error| Error::opening(path, error))?;
    Ok(reader.header().settings.ignored.iter().map(|function| function.name.clone()).collect())
}
