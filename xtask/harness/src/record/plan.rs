//! Turns a job's names of functions and ELFs into what the plugin is told.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::run::{CONSOLE_FILE, Functions, RECORDING_FILE};
use qperf_binary::Binary;
use qperf_format::address::ModuleId;
use qperf_format::arch::Arch;
use qperf_format::plan::{CalledFunction, MAX_MODULES, Plan};
use qperf_format::recording::Module;
use qperf_format::settings::Settings;

use super::cuts::CutsDraft;
use crate::error::{Error, UsageError};
use crate::job::{Job, Sampling};
use crate::store::SWITCH_FILE;

/// All of a plan that is the same for every run of a job.
pub struct PlanDraft {
    pub settings: Settings,
    modules: Vec<Module>,
    called_functions: Vec<CalledFunction>,
    cuts: CutsDraft,
    is_live: bool,
}

impl PlanDraft {
    /// `offsets` has each binary's stated distance from where it was linked.
    pub fn new(
        job: &Job,
        arch: &'static Arch,
        binaries: &[Binary],
        offsets: &[Option<u64>],
    ) -> Result<Self, Error> {
        if binaries.len() > MAX_MODULES {
            return Err(UsageError::TooManyElfs.into());
        }
        let (sampling, functions) = (&job.sampling, Functions::of(binaries));
        let cuts = CutsDraft::new(job, &functions)?;
        let modules =
            (binaries.iter().zip(offsets).zip(0..)).map(|((binary, &fixed_offset), id)| Module {
                id: ModuleId(id),
                name: binary.name(),
                identity: binary.identity(),
                fixed_offset,
            });
        Ok(Self {
            settings: Settings {
                arch,
                events: sampling.events.iter().map(|sampled| sampled.event.clone()).collect(),
                callchain: sampling.callchain,
                max_depth: sampling.max_depth,
                marked_functions: cuts.marked_functions.clone(),
                markers: cuts.markers.clone(),
                ignored: functions.ignored(&job.options.ignore)?,
            },
            modules: modules.collect(),
            called_functions: called_functions(sampling, arch, &functions)?,
            cuts,
            is_live: job.live.is_live(),
        })
    }

    /// The plan for a run in this folder, which must be absolute. Each module has a code map there.
    pub fn in_folder(&self, folder: &Path, code_maps: &[PathBuf]) -> Plan {
        let code_maps = code_maps.iter().map(|map| folder.join(map));
        Plan {
            settings: self.settings.clone(),
            modules: self.modules.iter().cloned().zip(code_maps).collect(),
            called_functions: self.called_functions.clone(),
            cuts: self.cuts.in_folder(folder),
            recording: folder.join(RECORDING_FILE),
            console: folder.join(CONSOLE_FILE),
            switch: self.is_live.then(|| folder.join(SWITCH_FILE)),
            holds: None,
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
        let last = arch.arguments.len() - 1;
        if weight.is_some_and(|index| usize::from(index) > last) {
            return Err(UsageError::ArgumentNotInRegister { arch: arch.name, last }.into());
        }
        let entries = functions.entries(name)?;
        let back_jumps = functions.back_jumps(&entries);
        called.push(CalledFunction { event, entries, weight: *weight, back_jumps });
    }
    Ok(called)
}
