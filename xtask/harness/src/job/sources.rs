//! Merges the sources of settings into a job. The command line overrides `qperf.toml`, which overrides
//! the kernel that an embedding program supplies.

use qperf_analyzer::internal::run::Commit;
use qperf_format::event::EventKind;

use super::flags::{HostFlags, LiveFlags, RecordFlags, Settings};
use super::guest::Supply;
use super::layer::Layer;
use super::resolved::{Job, Supervision, window};
use super::sampling::Sampling;
use super::surroundings::Surroundings;
use crate::error::{Error, InputError, UsageError};

/// The first three fields are the layers of settings. The others go into the [`Job`] as they are.
#[derive(Default)]
pub struct Sources {
    /// The flags on the command line.
    pub given: Layer,
    /// The keys of a case of `qperf.toml`, or of its top level.
    pub file: Layer,
    /// The embedding program's settings, which [`Self::ask_for_guest`] fills in.
    pub supplied: Layer,
    pub live: LiveFlags,
    pub host: HostFlags,
    pub commit: Option<Commit>,
    pub surroundings: Option<Surroundings>,
}

impl Sources {
    pub fn new(given: Layer, file: Layer) -> Self {
        Self { given, file, ..Self::default() }
    }

    /// Has the embedding program build its kernel, unless another source names a guest.
    pub fn ask_for_guest(&mut self, supply: Option<Supply>) -> Result<(), Error> {
        let guest = self.settings()?.flags.guest;
        let is_named = !guest.elf.is_empty() || guest.image.is_some() || !guest.command.is_empty();
        if !is_named && let Some(supply) = supply {
            self.supplied = supply(guest.arch.map(|it| it.name)).map_err(InputError::Supplier)?.0;
        }
        Ok(())
    }

    /// The layers, merged and parsed.
    pub fn settings(&self) -> Result<Settings, UsageError> {
        let merged = self.given.over(&self.file).over(&self.supplied);
        if merged.has("command") && merged.has("image") {
            return Err(UsageError::FlagsBesideCommand);
        }
        let mut settings = merged.parse().map_err(UsageError::Flags)?;
        let sampling = &mut settings.flags.sampling;
        sampling.deterministic |= merged.has("stop-after");
        // Most benchmarks are too short to sample, so they are counted wherever that is possible.
        let has_benchmarks =
            ["bench", "bench-stop", "workloads"].into_iter().any(|key| merged.has(key));
        let is_wall =
            sampling.freq.is_some() || sampling.event.iter().any(|it| it.kind == EventKind::Wall);
        sampling.exact |=
            has_benchmarks && !merged.has("exact") && !is_wall && !self.live.is_live();
        Ok(settings)
    }

    /// What the job will sample. A supplied kernel has no say in that.
    pub fn sampling(&self) -> Result<Sampling, UsageError> {
        let alone = |layer: &Layer| layer.parse().map_err(UsageError::Flags);
        let (given, file) = (alone(&self.given)?.flags, alone(&self.file)?.flags);
        let Settings { flags, options, .. } = self.settings()?;
        let calls = options.per.and_then(|per| per.calls);
        Sampling::new(flags.sampling, &given.sampling, &file.sampling, calls)
    }

    pub fn into_job(self) -> Result<Job, Error> {
        let (Settings { flags, options, workloads, .. }, sampling) =
            (self.settings()?, self.sampling()?);
        let window = window(&flags, workloads)?;
        let RecordFlags { guest, cutoff, session, .. } = flags;
        let Self { live, host, commit, surroundings, .. } = self;
        let (stop_after, supervision) =
            (cutoff.stop_after, Supervision::new(session, &window, live));
        let job = Job {
            guest,
            window,
            stop_after,
            supervision,
            sampling,
            live,
            host,
            options,
            commit,
            surroundings,
        };
        Ok(job.checked()?)
    }
}
