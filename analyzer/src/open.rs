//! Opens a [`Profile`]: reads the recording, names its addresses, applies the options and adds warnings.

use std::path::Path;
use std::sync::Arc;

use qperf_binary::ElfArgument;

use crate::advice;
use crate::model::{Model, Sources};
use crate::query::{Options, Profile, Query, find_event};
use crate::raw::{RawProfile, Reading};
use crate::run::{CONSOLE_FILE, RECORDING_FILE, Run};
use crate::support::Error;

impl Profile {
    /// Reads a recording without its run folder, and returns its first event. Only the guest's
    /// hooks can divide such a recording into phases.
    pub fn open(recording: &Path, elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        let raw = read(recording, None, options)?;
        let model = Model::new(
            raw,
            elfs,
            [&options.ignore, &options.waiting],
            Sources::default(),
            Vec::new(),
        )?;
        Self::ask(model.into(), Query { event: 0, benchmark: None, options: options.clone() })
            .checked()
    }

    /// Reads a run folder, with the ELFs kept in it and the markers that it was recorded with, and
    /// gives its first event.
    pub fn open_run(folder: &Path, options: &Options) -> Result<Self, Error> {
        Self::of_run(&Run::open(folder)?, &[], options)
    }

    #[doc(hidden)]
    pub fn of_run(run: &Run, more_elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        let per = options.per.clone().or_else(|| run.per.as_ref()?.parse().ok());
        let options = &Options { per, ..options.clone() };
        let raw = read(&run.folder.join(RECORDING_FILE), Some(run), options)?;
        let kept = run.kept_elfs(|id| raw.contents.modules.iter().any(|module| module.id.0 == id));
        let elfs = [&kept, more_elfs].concat();
        let model = Model::new(
            raw,
            &elfs,
            [&options.ignore, &options.waiting],
            Sources::of_run(run)?,
            run.warnings.clone(),
        )?;
        Self::ask(model.into(), Query { event: 0, benchmark: None, options: options.clone() })
            .checked()
    }

    /// Another event of the same recording, under the same options. Nothing is read again.
    pub fn of_event(&self, name: &str) -> Result<Self, Error> {
        self.in_event(find_event(name, &self.event_names())?).checked()
    }

    /// A profile for each of the recording's other events, in their order.
    pub(crate) fn of_other_events(&self) -> Vec<Self> {
        let others = (0..self.settings().events.len()).filter(|&event| event != self.query.event);
        others.map(|event| self.in_event(event)).collect()
    }

    fn in_event(&self, event: usize) -> Self {
        Self::ask(self.model.clone(), Query { event, ..self.query.clone() })
    }

    fn checked(self) -> Result<Self, Error> {
        self.check().map(|()| self)
    }

    fn ask(model: Arc<Model>, query: Query) -> Self {
        let mut profile = query.answer(model);
        profile.warnings = advice::warnings(&profile);
        profile
    }
}

fn read(recording: &Path, run: Option<&Run>, options: &Options) -> Result<RawProfile, Error> {
    let console = run.map(|run| run.folder.join(CONSOLE_FILE));
    let console = console.as_deref();
    let window = run.map(|run| run.window.clone()).unwrap_or_default();
    let includes = &|cpu, task: Option<&_>| options.includes(cpu, task);
    RawProfile::read(Reading { recording, console, window, seconds: options.seconds(), includes })
}
