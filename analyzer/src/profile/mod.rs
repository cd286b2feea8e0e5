//! The one model that every output is a view of.

mod console;
mod exact;
mod metrics;
mod modules;
mod sites;
mod tally;
mod timeline;
mod transform;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use qperf_format::arch::Mode;
use qperf_format::recording::{Header, Mark, Placement, Reader, Summary, WalkEnd};
use qperf_format::settings::Event;

use crate::names::printable;
use crate::run::{CONSOLE_FILE, RECORDING_FILE, Run};
use crate::window::{Phase, Trigger, Window, WindowScanner, WindowSpec};
use crate::{ElfArgument, Error, Options, advice};
use console::Console;
pub(crate) use exact::ExactCount;
use metrics::Metrics;
use modules::{Image, Modules};
pub(crate) use sites::{Frame, Naming, Site, Sites};
pub(crate) use tally::PhaseFacts;
use tally::Tally;
pub(crate) use timeline::Tick;
use timeline::Timeline;

/// Indexes into a profile's tables.
pub(crate) type FunctionId = u32;
pub(crate) type SiteId = u32;
pub(crate) type StackId = u32;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    /// Root first, starting with a bracketed site if the walk ended early.
    pub sites: Box<[SiteId]>,
    pub end: WalkEnd,
}

/// All that samples are told apart by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SampleKey {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the profile's tasks, when samples are grouped by them.
    pub task: Option<u32>,
    pub stack: StackId,
}

/// Some samples, and what they weigh together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub samples: u64,
    pub weight: u64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
    }
}

/// A recording with its addresses named. Its size follows the distinct stacks, not the samples.
pub struct Profile {
    pub(crate) header: Header,
    pub(crate) options: Options,
    pub(crate) window: Window,
    pub(crate) marks: Vec<Mark>,
    pub(crate) placements: Vec<Placement>,
    pub(crate) summary: Option<Summary>,
    pub(crate) sites: Sites,
    pub(crate) stacks: Vec<Stack>,
    /// Sorted.
    pub(crate) samples: Vec<(SampleKey, Amount)>,
    /// Their root frames' names.
    pub(crate) tasks: Vec<String>,
    pub(crate) metrics: BTreeMap<String, u64>,
    pub(crate) timeline: Timeline,
    pub(crate) console: Console,
    /// One for each module.
    pub(crate) images: Vec<Image>,
    pub(crate) phases: [PhaseFacts; 3],
    pub(crate) exact: Option<Vec<ExactCount>>,
    /// No sample was lost.
    pub(crate) is_whole: bool,
    warnings: Vec<String>,
}

impl Profile {
    /// Reads a recording alone. The guest's hooks, if it used them, cut it into phases.
    pub fn open(recording: &Path, elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        Self::load(recording, None, WindowSpec::default(), elfs, options)
    }

    /// Reads a run folder, with the ELFs kept in it and the markers that it was recorded with.
    pub fn open_run(folder: &Path, options: &Options) -> Result<Self, Error> {
        Self::of_run(&Run::open(folder)?, &[], options)
    }

    #[doc(hidden)]
    pub fn of_run(run: &Run, more_elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        let (recording, console) = (run.folder.join(RECORDING_FILE), run.folder.join(CONSOLE_FILE));
        let elfs = [&run.kept_elfs(), more_elfs].concat();
        let mut profile =
            Self::load(&recording, Some(&console), run.window.clone(), &elfs, options)?;
        profile.warnings.splice(..0, run.warnings.iter().cloned());
        Ok(profile)
    }

    /// What makes this profile less complete or less sure than it looks, each as a sentence.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What its weights count, in the plural.
    pub fn unit(&self) -> &'static str {
        self.header.settings.event.unit()
    }

    /// Every occurrence of the event is a sample, so nothing is estimated.
    pub(crate) fn samples_everything(&self) -> bool {
        let settings = &self.header.settings;
        settings.period == 1 && matches!(settings.event, Event::Mmio | Event::Call { .. })
    }

    /// What was profiled.
    pub(crate) fn title(&self) -> String {
        let names: Vec<_> = self.images.iter().map(|image| image.name.as_str()).collect();
        if names.is_empty() { "a guest".into() } else { printable(&names.join(", ")).into() }
    }

    /// For each console line, the host time of the first sample after it.
    pub(crate) fn line_micros(&self) -> Vec<u64> {
        let mut times = Vec::new();
        for tick in &self.timeline.ticks {
            times.resize(times.len().max(tick.line as usize + 1), tick.micros);
        }
        times.resize(self.console.0.len(), self.timeline.end_micros());
        times
    }

    #[doc(hidden)]
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Root first.
    pub(crate) fn frames(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Frame> {
        self.stacks[stack as usize].sites.iter().flat_map(|&site| &self.sites.get(site).frames)
    }

    pub(crate) fn leaf(&self, stack: StackId) -> &Site {
        self.sites.get(*self.stacks[stack as usize].sites.last().expect("a sample has a leaf"))
    }

    fn load(
        recording: &Path,
        console: Option<&Path>,
        spec: WindowSpec,
        elfs: &[ElfArgument],
        options: &Options,
    ) -> Result<Self, Error> {
        let file = File::open(recording).map_err(Error::reading(recording))?;
        let length = file.metadata().map_err(Error::reading(recording))?.len();
        let mut reader =
            Reader::open(BufReader::new(file)).map_err(|error| Error::opening(recording, error))?;
        let header = reader.header().clone();
        check_watched(&header, &spec)?;
        let mut warnings = Vec::new();
        let modules = Modules::match_up(&header.settings, elfs, &mut warnings)?;
        let (window, marks) = WindowScanner::new(spec, recording, console)?.finish()?;

        let echo =
            window.spec.typing.as_ref().and_then(|typing| typing.echo.clone()).unwrap_or_default();
        let metrics = read_log(console, |log| Metrics::read(log, echo))?;
        let console = read_log(console, Console::read)?;
        warnings.extend(metrics.rejected.map(|word| {
            format!("{word:?} on a QPERF_METRIC line was ignored; print at most 1,024 names, each as NAME=WHOLE_NUMBER")
        }));

        let mut tally = Tally::new(&window, &modules, &console, options, header.settings.period);
        tally.read(&mut reader).map_err(Error::reading(recording))?;
        tally.damaged_chunks += u64::from(reader.position() < length);
        warnings.extend(advice::about_losses(tally.summary, tally.damaged_chunks));
        warnings.extend((tally.overweight > 0).then(|| {
            format!("{} call(s) had an argument over 2^40 and weigh nothing; check that --weight names a size", tally.overweight)
        }));
        let counters = reader
            .counters()
            .iter()
            .map(|(name, &total)| (printable(name).into_owned(), total.min(i64::MAX as u64)));
        let is_whole = tally.damaged_chunks == 0
            && tally.summary.is_some_and(|summary| summary.dropped_samples + summary.faults == 0);
        let exact = header.settings.exact.then(|| tally.exact.finish(is_whole, options));
        let mut exact =
            exact.and_then(|counts| counts.map_err(|reason| warnings.push(reason)).ok());

        let mut samples: Vec<_> = tally.samples.into_iter().collect();
        samples.sort_unstable();
        let mut sites = Sites::name(&tally.sites, &modules, options, &mut warnings);
        let mut stacks: Vec<_> = tally.stacks.into_iter().collect();
        if let Some(counts) = &mut exact {
            exact::count_entries(counts, &sites, &modules);
        }
        transform::apply(
            &mut sites,
            &mut stacks,
            exact.as_deref_mut().unwrap_or_default(),
            options,
        );
        let mut profile = Self {
            timeline: tally.timeline,
            tasks: tally.tasks.iter().map(tally::task_label).collect(),
            metrics: counters.chain(metrics.values).collect(),
            images: modules.0.iter().map(|module| module.image()).collect(),
            placements: tally.placements,
            summary: tally.summary,
            phases: tally.phases,
            options: options.clone(),
            sites,
            stacks,
            console,
            header,
            window,
            marks,
            samples,
            exact,
            is_whole,
            warnings,
        };
        profile.warnings.extend(advice::about_quality(&profile));
        Ok(profile)
    }
}

fn read_log<T: Default>(
    path: Option<&Path>,
    read: impl FnOnce(BufReader<File>) -> io::Result<T>,
) -> Result<T, Error> {
    let Some(path) = path else { return Ok(T::default()) };
    File::open(path).and_then(|file| read(BufReader::new(file))).map_err(Error::reading(path))
}

/// A function's entries are in a recording only if it was asked for at the time.
fn check_watched(header: &Header, spec: &WindowSpec) -> Result<(), Error> {
    for (trigger, flag, is_start) in
        [(&spec.start, "--start-at", true), (&spec.stop, "--stop-at", false)]
    {
        if let Some(Trigger::Function(name)) = trigger
            && !header
                .settings
                .watches
                .iter()
                .any(|watch| watch.name == *name && (is_start || !watch.once))
        {
            return Err(Error::Function(format!(
                "this run did not watch for {name:?}; record again with {flag}, or cut it at console text"
            )));
        }
    }
    Ok(())
}
