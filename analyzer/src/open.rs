//! Takes a recording through the layers: it is read, named, queried and given its warnings.

use std::path::Path;
use std::sync::Arc;

use qperf_binary::ElfArgument;

use crate::advice;
use crate::model::{Model, Sources};
use crate::query::{Options, Profile, Query, find_event};
use crate::raw::{RawProfile, Reading};
use crate::run::{CONSOLE_FILE, RECORDING_FILE, Run};
use crate::support::Error;
use crate::window::WindowSpec;

impl Profile {
    /// Reads a recording alone, and gives its first event. The guest's hooks, if it used them, cut
    /// it into phases.
    pub fn open(recording: &Path, elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        let (window, seconds) = (WindowSpec::default(), options.seconds());
        let includes = &|cpu, task: Option<&_>| options.includes(cpu, task);
        let raw =
            RawProfile::read(Reading { recording, console: None, window, seconds, includes })?;
        let model = Model::new(raw, elfs, &options.ignore, Sources::default(), Vec::new())?;
        Ok(Self::of_first_event(model, options))
    }

    /// Reads a run folder, with the ELFs kept in it and the markers that it was recorded with, and
    /// gives its first event.
    pub fn open_run(folder: &Path, options: &Options) -> Result<Self, Error> {
        Self::of_run(&Run::open(folder)?, &[], options)
    }

    #[doc(hidden)]
    pub fn of_run(run: &Run, more_elfs: &[ElfArgument], options: &Options) -> Result<Self, Error> {
        let raw = RawProfile::read(Reading {
            recording: &run.folder.join(RECORDING_FILE),
            console: Some(&run.folder.join(CONSOLE_FILE)),
            window: run.window.clone(),
            seconds: options.seconds(),
            includes: &|cpu, task| options.includes(cpu, task),
        })?;
        let kept = run.kept_elfs_where(|id| raw.modules.iter().any(|module| module.id.0 == id));
        let elfs = [&kept, more_elfs].concat();
        let model =
            Model::new(raw, &elfs, &options.ignore, Sources::of_run(run)?, run.warnings.clone())?;
        Ok(Self::of_first_event(model, options))
    }

    /// Another event of the same recording, under the same options. Nothing is read again.
    pub fn of_event(&self, name: &str) -> Result<Self, Error> {
        Ok(self.of_event_at(find_event(name, &self.event_names())?))
    }

    /// A profile for each of the recording's other events, in their order.
    pub(crate) fn of_other_events(&self) -> Vec<Self> {
        let others = (0..self.settings().events.len()).filter(|&event| event != self.query.event);
        others.map(|event| self.of_event_at(event)).collect()
    }

    fn of_event_at(&self, event: usize) -> Self {
        Self::ask(self.model.clone(), Query { event, ..self.query.clone() })
    }

    fn of_first_event(model: Model, options: &Options) -> Self {
        Self::ask(Arc::new(model), Query { event: 0, options: options.clone() })
    }

    fn ask(model: Arc<Model>, query: Query) -> Self {
        let profile = query.answer(model);
        Self { warnings: advice::warnings(&profile), ..profile }
    }
}
