//! Finds a QEMU that a launcher has started without the stand-in. qperf would otherwise wait forever.

use std::iter;

use rustix::process::getpgid;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::call::{boots_guest, is_launcher};

/// A chain of parents is not followed further than this, in case it has a cycle.
const MOST_ANCESTORS: usize = 64;

#[derive(Default)]
pub struct BypassSearch {
    /// A QEMU that is still being loaded is about to be replaced, so one must be seen twice.
    suspects: Vec<Pid>,
}

impl BypassSearch {
    /// Ends a QEMU that descends from the launcher or is in its process group, and gives its program.
    /// It may have a process group of its own, and would then outlive qperf.
    pub fn end_qemu(&mut self, launcher: u32, group: i32) -> Option<String> {
        let mut system = System::new();
        let details = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let is_ours = |process: &Process| {
            let id = rustix::process::Pid::from_raw(process.pid().as_u32().cast_signed());
            let ancestors = iter::successors(Some(process), |it| system.process(it.parent()?));
            getpgid(id).is_ok_and(|it| it.as_raw_nonzero().get() == group)
                || ancestors.take(MOST_ANCESTORS).any(|it| it.pid().as_u32() == launcher)
        };
        let found = Vec::from_iter(system.processes().values().filter_map(|process| {
            let words = Vec::from_iter(process.cmd().iter().map(|it| it.display().to_string()));
            let (program, arguments) = words.split_first()?;
            // QEMU starts a thread as soon as its own code runs.
            let has_started = process.tasks().is_none_or(|threads| !threads.is_empty());
            let is_guest = !is_launcher(program) && boots_guest(arguments) && has_started;
            (is_guest && process.thread_kind().is_none() && is_ours(process))
                .then(|| (process.pid(), program.clone()))
        }));
        let earlier = std::mem::replace(&mut self.suspects, found.iter().map(|it| it.0).collect());
        let (id, program) = found.into_iter().find(|(id, _)| earlier.contains(id))?;
        system.process(id)?.kill();
        Some(program)
    }
}
