//! Opens the two sides of a comparison, each of which is a run folder, a baseline or a folded file.

use std::path::Path;

use super::measurement::{Measurement, Origin};
use super::schedules::SCHEDULES_FILE;
use super::{baseline, folded_file};
use crate::query::{Options, Profile};
use crate::raw::open_recording;
use crate::run::{RECORDING_FILE, RUN_FILE, Run};
use crate::support::{Error, read_text};

const MAX_BYTES: u64 = 512 << 20;

enum Side<'a> {
    Run(Box<Run>),
    File(&'a Path, Box<Measurement>),
}

impl<'a> Side<'a> {
    fn open(path: &'a Path) -> Result<Self, Error> {
        Ok(match path.is_dir() {
            true => Self::Run(Run::open(path)?.into()),
            false => Self::File(path, Measurement::read(path)?.into()),
        })
    }

    /// The filters and transforms under which the side was measured, if it states any.
    fn options(&self) -> Result<Option<Options>, Error> {
        let (path, flags) = match self {
            Self::Run(run) => (run.folder.join(RUN_FILE), Some(&run.compared_with)),
            Self::File(path, it) => (path.into(), it.conditions().map(|it| &it.filters)),
        };
        let options = flags.filter(|flags| !flags.is_empty()).map(|flags| Options::of_flags(flags));
        options.transpose().map_err(|error| {
            let reason = format!("its filters are not valid ({}); run `check` again", error.kind());
            Error::stored(&path, reason)
        })
    }
}

impl Measurement {
    /// Opens both sides under the same filters and transforms. Those are the new side's if `check`
    /// or `--schedules` stored any with it, and else the base's.
    pub fn open_pair(base: &Path, new: &Path) -> Result<[Self; 2], Error> {
        let (base, new) = (Side::open(base)?, Side::open(new)?);
        let options = new.options()?.or(base.options()?).unwrap_or_default();
        let read = |side| match side {
            Side::Run(run) => Self::of_stored_run(&run, &options),
            Side::File(_, measurement) => Ok(*measurement),
        };
        Self::fit_to_compare([read(base)?, read(new)?])
    }

    /// If one side is a folded file, reduces the other to what its `stack.folded` would give.
    pub fn fit_to_compare(sides: [Self; 2]) -> Result<[Self; 2], Error> {
        if sides.iter().all(|side| side.method().is_some()) {
            return Ok(sides);
        }
        let [base, new] = sides.map(|Self { mut runs, events, origin, .. }| {
            let main = events[0].main();
            if main.stacks.weights.is_empty() || main.stack_floor > 0 && origin.folder.is_none() {
                let reason =
                    "one is a folded file, and the other holds no stacks, or only the larger ones";
                return Err(Error::Incomparable(reason.into()));
            }
            runs.iter_mut().for_each(|run| run.conditions = None);
            Ok(Self { runs, origin, ..Self::of_stacks(main.stacks.clone()) })
        });
        Ok([base?, new?])
    }

    /// Analyzes a run folder. The recording's own `--ignore` applies, as `--exact` counted under it.
    fn of_stored_run(run: &Run, options: &Options) -> Result<Self, Error> {
        let recording = open_recording(&run.folder.join(RECORDING_FILE))?;
        let ignored = recording.header().settings.ignored.iter().map(|it| it.name.clone());
        let options = &Options { ignore: ignored.collect(), ..options.clone() };
        let first = Self::of_run(&Profile::of_run(run, &[], options)?, run)?;
        let others = run.folder.join(SCHEDULES_FILE);
        if !others.exists() {
            return Ok(first);
        }
        first.with_schedules(&others, options.comparison_flags())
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
