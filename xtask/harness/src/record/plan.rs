//! Makes the [`Plan`], which tells the plugin what to record, by turning a job's function names into
//! addresses.

use std::path::{Path, PathBuf};

use qperf_analyzer::internal::run::{
    CONSOLE_FILE, Functions, RECORDING_FILE, Trigger, line_patterns,
};
use qperf_format::arch::Arch;
use qperf_format::plan::{BackJump, CalledFunction, ModuleFile, Plan};
use qperf_format::settings::{MarkedFunction, Settings};

use super::files::Files;
use super::memory::{MemoryPlan, plan_memory};
use super::tasks::plan_tasks;
use super::timing::{check_argument, plan_timing};
use crate::error::Error;
use crate::job::{Job, Sampling};

/// The plan that all runs of a job share. It has no paths, no channels and no deadline yet.
pub fn plan_job(job: &Job, files: &Files) -> Result<Plan, Error> {
    let (sampling, arch, functions) = (&job.sampling, files.arch, files.functions());
    let (window, mut marked_functions) = (job.window.for_plugin(), Vec::new());
    // A function that both starts and stops the workload is marked only as the stop. Every entry of a
    // stop function is recorded, so the start is among them.
    let start = if window.start == window.stop { &None } else { &window.start };
    let start_back_jumps = mark_function(start, true, &functions, &mut marked_functions)?;
    let stop_back_jumps = mark_function(&window.stop, false, &functions, &mut marked_functions)?;
    let prompt = window.typing.as_ref().map(|typing| Trigger::Marker(typing.prompt.clone()));
    let markers = [start, &window.stop.clone().or(prompt)].map(|trigger| match trigger {
        Some(Trigger::Marker(text)) => Some(text.clone()),
        _ => None,
    });
    let tasks = plan_tasks(&job.guest, files, &functions, sampling.memory)?;
    let MemoryPlan { memory, allocators } = plan_memory(job, files, &functions)?;
    let (timing, timing_plan) = plan_timing(job, files, &functions, &tasks)?;
    // A name that no function has is refused now, and not after the run.
    functions.ignored(&job.options.waiting)?;
    let without_path = |module| ModuleFile { module, code_map: PathBuf::new() };
    Ok(Plan {
        settings: Settings {
            arch,
            events: sampling.events.iter().map(|sampled| sampled.event.clone()).collect(),
            callchain: sampling.callchain,
            max_depth: sampling.max_depth,
            marked_functions,
            markers: markers.into_iter().flatten().collect(),
            ignored: functions.ignored(&job.options.ignore)?,
            timing,
            cache: sampling.cache.clone(),
            only: sampling.only,
            memory,
        },
        modules: files.modules.iter().cloned().map(without_path).collect(),
        has_more_files: !files.catalog.is_empty(),
        called_functions: called_functions(sampling, arch, &functions)?,
        bench_functions: functions.benchmarks(&window.bench)?,
        bench_lines: line_patterns(&window)?,
        deadline: None,
        window,
        start_back_jumps,
        stop_back_jumps,
        tasks,
        timing: timing_plan,
        allocators,
        recording: PathBuf::new(),
        console: PathBuf::new(),
        socket: PathBuf::new(),
        channels: Vec::new(),
        is_live: job.live.is_live(),
        wakes_vcpus: job.live.is_live() && !sampling.deterministic,
        devices_end_blocks: false,
        hangs_in_page_walks: false,
    })
}

/// Fills in the plan's paths for one run. `folder` must be absolute, and `code_maps` are relative to it.
pub fn in_folder(mut plan: Plan, folder: &Path, code_maps: &[PathBuf]) -> Plan {
    for (file, code_map) in plan.modules.iter_mut().zip(code_maps) {
        file.code_map = folder.join(code_map);
    }
    Plan { recording: folder.join(RECORDING_FILE), console: folder.join(CONSOLE_FILE), ..plan }
}

/// If the trigger is a function, adds it to `marked`, so that the plugin records its calls. Returns the
/// jumps from inside the function to its first instruction, which must not count as calls.
fn mark_function(
    trigger: &Option<Trigger>,
    once: bool,
    functions: &Functions,
    marked: &mut Vec<MarkedFunction>,
) -> Result<Vec<BackJump>, Error> {
    let Some(Trigger::Function(name)) = trigger else { return Ok(Vec::new()) };
    let entries = functions.entries(name)?;
    marked.extend(entries.iter().map(|&entry| MarkedFunction { name: name.clone(), entry, once }));
    Ok(functions.back_jumps(&entries))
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
