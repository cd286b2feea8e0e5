//! Measures the CPU time of commands that run at once on one core.
//!
//! A shared host's speed drifts by tens of percent within seconds. Commands that take turns on one
//! core every few milliseconds all get the same drift, so it drops out of their ratio.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// Returns each command's CPU seconds, including those of the processes that it waited for. A guest whose
/// vCPUs are to run side by side needs every core, so then the commands run one after another.
pub fn race(commands: Vec<Command>, needs_all_cores: bool) -> Result<Vec<f64>> {
    let core = last_core()?;
    let start = |command: &Command| {
        let mut pinned = Command::new(if needs_all_cores { "env" } else { "taskset" });
        pinned.args((!needs_all_cores).then_some(["--cpu-list", &core]).into_iter().flatten());
        pinned.arg(command.get_program()).args(command.get_args());
        pinned.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.get_current_dir().map(|folder| pinned.current_dir(folder));
        pinned.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        pinned.spawn().context("cannot run taskset; install util-linux")
    };
    let mut seconds = Vec::new();
    for heat in commands.chunks(if needs_all_cores { 1 } else { commands.len() }) {
        let running = Vec::from_iter(heat.iter().map(start));
        let ends = Vec::from_iter(running.into_iter().map(|child| anyhow::Ok(child?.wait4()?)));
        for (command, end) in heat.iter().zip(ends) {
            let end = end?;
            ensure!(end.status.success(), "{command:?} failed");
            seconds.push((end.rusage.utime + end.rusage.stime).as_secs_f64());
        }
    }
    Ok(seconds)
}

fn last_core() -> Result<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let last = allowed.and_then(|cores| cores.trim().rsplit([',', '-']).next());
    Ok(last.context("/proc/self/status lists no cores")?.into())
}
