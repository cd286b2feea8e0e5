//! Turns a job's names of functions and ELFs into what the plugin is told.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::run::{CONSOLE_FILE, Functions, RECORDING_FILE};
use qperf_format::arch::Arch;
use qperf_format::plan::{CalledFunction, ModuleFile, Plan};
use qperf_format::recording::Module;
use qperf_format::settings::Settings;
use qperf_format::tasks::TaskPlan;
use qperf_format::timing::TimingPlan;

use super::cuts::CutsDraft;
use super::files::Files;
use super::tasks::plan_tasks;
use super::timing::{check_argument, plan_timing};
use crate::error::Error;
use crate::job::{Job, Sampling};
use crate::store::SWITCH_FILE;

/// All of a plan that is the same for every run of a job.
pub struct PlanDraft {
    pub settings: Settings,
    modules: Vec<Module>,
    called_functions: Vec<CalledFunction>,
    cuts: CutsDraft,
    tasks: TaskPlan,
    timing: TimingPlan,
    has_more_files: bool,
    is_live: bool,
    is_nudged: bool,
}

impl PlanDraft {
    pub fn new(job: &Job, files: &Files) -> Result<Self, Error> {
        let (sampling, arch, functions) = (&job.sampling, files.arch, files.functions());
        let cuts = CutsDraft::new(job, &functions)?;
        let tasks = plan_tasks(&job.guest, files, &functions)?;
        let (timing, timing_plan) = plan_timing(job, files, &functions, &tasks)?;
        Ok(Self {
            settings: Settings {
                arch,
                events: sampling.events.iter().map(|sampled| sampled.event.clone()).collect(),
                callchain: sampling.callchain,
                max_depth: sampling.max_depth,
                marked_functions: cuts.marked_functions.clone(),
                markers: cuts.markers.clone(),
                ignored: functions.ignored(&job.options.ignore)?,
                timing,
                cache: sampling.cache.clone(),
                only: sampling.only,
            },
            modules: files.modules.clone(),
            called_functions: called_functions(sampling, arch, &functions)?,
            cuts,
            tasks,
            timing: timing_plan,
            has_more_files: !files.catalog.is_empty(),
            is_live: job.live.is_live(),
            is_nudged: job.live.is_live() && !sampling.deterministic,
        })
    }

    /// The plan for a run in this folder, which must be absolute. Each module has a code map there.
    pub fn in_folder(&self, folder: &Path, code_maps: &[PathBuf]) -> Plan {
        let file = |(module, map)| ModuleFile { module, code_map: folder.join(map) };
        Plan {
            settings: self.settings.clone(),
            modules: self.modules.iter().cloned().zip(code_maps).map(file).collect(),
            called_functions: self.called_functions.clone(),
            cuts: self.cuts.in_folder(folder),
            recording: folder.join(RECORDING_FILE),
            console: folder.join(CONSOLE_FILE),
            switch: self.is_live.then(|| folder.join(SWITCH_FILE)),
            tasks: self.tasks.clone(),
            timing: self.timing.clone(),
            is_nudged: self.is_nudged,
            holds: None,
            questions: None,
            has_more_files: self.has_more_files,
        }
    }
}

fn called_functions(
    sampling: &Sampling,
    arch: &Arch,
    functions: &Functions,
) -> Result<Vec<CalledFunction>, Error> {
    let mut called = Vec::new();
    for (sampled, event) in sampling.events.iter().zip(0..) {
        let Some((name, weight)) = &sampled.call else { continue };
        check_argument(arch, *weight)?;
        let entries = functions.entries(name)?;
        let back_jumps = functions.back_jumps(&entries);
        let weight = weight.map(|index| functions.argument(entries[0], index));
        called.push(CalledFunction { event, entries, weight, back_jumps });
    }
    Ok(called)
}
