//! What `--deterministic` adds to a job and to each of its runs, and what it warns of.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};

use qperf_analyzer::internal::run::Ending;
use qperf_format::event::EventKind;

use crate::error::UsageError;
use crate::job::Job;
use crate::qemu::{
    CommandLine, Repeating, make_repeatable, may_not_repeat, set_seed, slice_micros,
};

/// Collects a run's hazards, which are the reasons why it may not repeat.
pub struct Hazards(Receiver<String>);

impl Hazards {
    pub fn warnings(self, ending: Ending) -> Vec<String> {
        let has_timed_out = matches!(ending, Ending::Timeout | Ending::WorkloadTimeout);
        let timeout = has_timed_out.then(|| "a time limit ended it".into());
        let hazards = BTreeSet::from_iter(self.0.try_iter().chain(timeout));
        hazards.iter().map(|hazard| may_not_repeat(hazard)).collect()
    }
}

/// Adds the options that make QEMU deterministic. Returns the warnings that apply to all runs of the job.
pub fn prepare_to_repeat(job: &Job, command: &mut CommandLine) -> Result<Vec<String>, UsageError> {
    const WALL: &str =
        "--event wall samples host time, so qperf does not stop the guest for keys and disks";
    let hazards =
        [(job.live.interactive, "your keys arrive in host time"), (!has_sync_points(job), WALL)];
    let own = hazards.into_iter().filter(|it| it.0).map(|it| may_not_repeat(it.1));
    Ok(make_repeatable(command)?.into_iter().chain(own).collect())
}

/// If the job is deterministic, sets up one run under `schedule`, which picks one fixed timing of the
/// guest: the random seed and the length of the vCPUs' time slices.
pub fn for_schedule(
    job: &Job,
    schedule: u32,
    command: &mut CommandLine,
) -> Option<(Repeating, Hazards)> {
    job.sampling.deterministic.then(|| {
        set_seed(command, schedule);
        let (hazards, found) = mpsc::channel();
        let slice_micros = has_sync_points(job).then(|| slice_micros(schedule));
        (Repeating { slice_micros, hazards, timeout: job.supervision.timeout }, Hazards(found))
    })
}

/// Whether the plugin stops a vCPU while the harness types a key or waits for a disk. A run that samples
/// host time has no such sync points, since the wait at each would be sampled too.
pub fn has_sync_points(job: &Job) -> bool {
    job.sampling.deterministic && !job.sampling.has(EventKind::Wall)
}
