//! A running QEMU, which never outlives this process.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use qperf_format::plan::Plan;
use qperf_format::settings::API_VARIABLE;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use wait_timeout::ChildExt;

use super::disks::{check_disks, cover_disks, tie_devices_to_vcpus};
use super::hazards::display_hazard;
use super::memory_files::keep_memory_files;
use super::monitor::Monitor;
use super::sync_points::{ClockSocket, HoldSockets, Holds, Release};
use super::{CommandLine, Installation, Scratch, Watchdog};
use crate::error::{Error, QemuError};

/// How long QEMU gets to obey each request to end.
const GRACE: Duration = Duration::from_secs(5);
/// How long a nudge waits for QEMU. No figure depends on it.
const NUDGE_PATIENCE: Duration = Duration::from_secs(30);

/// What a run needs if it is to repeat.
pub struct Repeating {
    /// The guest time in which each vCPU gets a turn. A run without it has no holds.
    pub slice_micros: Option<u64>,
    /// Takes what is found to follow the host once QEMU runs.
    pub hazards: Sender<String>,
    /// The run's time limit, which is the only one on a wait for QEMU.
    pub timeout: Duration,
}

pub struct Process {
    qemu: Child,
    keyboard: PipeWriter,
    monitor: Monitor,
    launch: Option<Launch>,
    has_holds: bool,
    holds: Option<Holds>,
    /// The folder that takes the guest's writes to its disks.
    overlays: Option<Arc<Scratch>>,
    _watchdog: Watchdog,
}

/// What is left to do once QEMU's monitor is ready.
struct Launch {
    disks: Option<(Arc<Scratch>, Sender<String>)>,
    hold_sockets: Option<HoldSockets>,
    clock_socket: Option<ClockSocket>,
    starts_guest: bool,
}

impl Process {
    pub fn start(
        command: &CommandLine,
        installation: &Installation,
        plan: &Plan,
        repeating: Option<Repeating>,
        scratch: &Arc<Scratch>,
        [console, log]: [File; 2],
    ) -> Result<Self, Error> {
        let mut command = command.clone();
        if repeating.is_some() {
            tie_devices_to_vcpus(&mut command, scratch)?;
            keep_memory_files(&mut command, scratch)?;
        }
        let cannot_run = Error::file("run", command.program.as_ref());
        let (keys, keyboard) = io::pipe().map_err(&cannot_run)?;
        let listen = |slice| {
            HoldSockets::listen(&command, scratch, keys.try_clone().map_err(&cannot_run)?, slice)
        };
        let hold_sockets =
            repeating.as_ref().and_then(|it| it.slice_micros).map(listen).transpose()?;
        let holds = hold_sockets.as_ref().map(|sockets| sockets.plugin_path.clone());
        let has_guest_time =
            plan.settings.timing.as_ref().is_some_and(|it| it.instruction_shift.is_some());
        let clock_socket = has_guest_time.then(|| ClockSocket::listen(scratch)).transpose()?;
        scratch.write("plan", &Plan { holds, ..plan.clone() }.encode())?;
        let (socket, listener) = scratch.listen("qmp")?;
        // QEMU sends no event before its monitor's handshake, and a guest can end sooner than that. So
        // the guest is stopped until then, unless the command stops it for someone else to start.
        let starts_guest = !command.has_any(&["S", "preconfig"]);
        let mut monitor = Monitor::new(listener).map_err(Error::file("listen on", &socket))?;
        monitor.deadline = repeating.as_ref().and_then(|it| Instant::now().checked_add(it.timeout));
        let watchdog = Watchdog::start()?;
        let mut qemu = Command::new(&command.program);
        command.surroundings.iter().for_each(|it| it.apply(&mut qemu));
        let qemu = qemu
            .args(&command.arguments)
            .args([
                "-plugin",
                &format!("{},plan={}", scratch.plugin_option(), scratch.option_value("plan")),
            ])
            .args([
                "-chardev",
                &format!("socket,id=qperf-qmp,path={}", scratch.option_value("qmp")),
            ])
            .args(["-qmp", "chardev:qperf-qmp"])
            .args(hold_sockets.iter().flat_map(HoldSockets::qemu_arguments))
            .args(clock_socket.iter().flat_map(ClockSocket::qemu_arguments))
            .args(starts_guest.then_some("-S"))
            .env(API_VARIABLE, installation.api.to_string())
            .process_group(watchdog.group())
            .stdin(keys)
            .stdout(console)
            .stderr(log)
            .spawn()
            .map_err(&cannot_run)?;
        let has_holds = hold_sockets.is_some();
        let disks = repeating.map(|it| (scratch.clone(), it.hazards));
        let launch = Some(Launch { disks, hold_sockets, clock_socket, starts_guest });
        Ok(Self {
            qemu,
            keyboard,
            monitor,
            launch,
            has_holds,
            holds: None,
            overlays: None,
            _watchdog: watchdog,
        })
    }

    /// QEMU's status, if it ends within this time. A look ends the wait early.
    pub fn wait(&mut self, time: Duration) -> io::Result<Option<ExitStatus>> {
        self.holds.take_if(|holds| !holds.serve(time, &mut self.monitor));
        let status = match self.holds {
            Some(_) => self.qemu.try_wait(),
            None => self.qemu.wait_timeout(time),
        };
        self.monitor.poll();
        if let Some(launch) = self.launch.take_if(|_| self.monitor.is_ready) {
            self.launch_guest(launch);
        }
        status
    }

    fn launch_guest(&mut self, Launch { disks, hold_sockets, clock_socket, starts_guest }: Launch) {
        if let Some((scratch, hazards)) = disks {
            let disks = cover_disks(&mut self.monitor, &scratch);
            self.overlays = (!disks.is_empty()).then_some(scratch);
            let found = disks.into_iter().chain([display_hazard(&mut self.monitor)]);
            found.flatten().for_each(|it| drop(hazards.send(it)));
            self.holds = hold_sockets.and_then(|sockets| sockets.accept(hazards).ok());
            if let Some(holds) = &mut self.holds {
                clock_socket.into_iter().for_each(|it| holds.prepare_clock(it, &mut self.monitor));
                holds.prepare_vcpus(self.qemu.id(), &mut self.monitor);
            }
        }
        if starts_guest {
            self.monitor.execute("cont");
        }
    }

    /// Fails once the host could not serve one of the guest's disks.
    pub fn check_disks(&mut self) -> Result<(), QemuError> {
        let has_ended = self.overlays.is_some() && matches!(self.qemu.try_wait(), Ok(Some(_)));
        check_disks(self.overlays.as_deref(), self.monitor.disk_fault.as_ref(), has_ended)
    }

    /// Whether the guest decides when the console is looked at and when keys arrive.
    pub fn is_held_by_guest(&self) -> bool {
        self.has_holds
    }

    /// The guest's progress, while it is held for a look.
    pub fn hold(&self) -> Option<u64> {
        Some(self.holds.as_ref()?.look()?.0)
    }

    /// Whether the guest is held at a halt instruction.
    pub fn is_idle(&self) -> bool {
        self.holds.as_ref().and_then(Holds::look).is_some_and(|(_, is_halt)| is_halt)
    }

    /// Gives a key to the held guest, unless its UART has no room.
    pub fn press(&mut self, key: u8) -> bool {
        let write = || drop(self.keyboard.write_all(&[key]));
        self.holds.as_mut().is_some_and(|holds| holds.press(write, &mut self.monitor))
    }

    pub fn release(&mut self, release: Release) {
        self.holds.iter_mut().for_each(|holds| holds.release(release, &mut self.monitor));
    }

    /// Stops a running guest and lets it go on, which makes QEMU call the plugin on each vCPU's thread.
    pub fn nudge(&mut self) {
        // A held vCPU could not stop, and a guest that has not started needs no nudge.
        if self.has_holds || !self.monitor.is_ready {
            return;
        }
        self.monitor.deadline = Some(Instant::now() + NUDGE_PATIENCE);
        let mut call = |command| self.monitor.call(command, json!({}));
        if call("query-status").is_ok_and(|status| status["running"] == true) {
            // These fail only if QEMU is ending, which the next wait reports.
            let _ = call("stop").and_then(|_| call("cont"));
        }
    }

    pub fn id(&self) -> u32 {
        self.qemu.id()
    }

    /// Another way into QEMU's standard input.
    pub fn keyboard(&self) -> Option<File> {
        self.keyboard.try_clone().ok().map(|pipe| OwnedFd::from(pipe).into())
    }

    pub fn shutdown_reason(&self) -> Option<&str> {
        self.monitor.shutdown_reason.as_deref()
    }

    pub fn has_rebooted(&self) -> bool {
        self.monitor.has_rebooted
    }

    pub fn has_unread_keys(&self) -> bool {
        rustix::io::ioctl_fionread(&self.keyboard).is_ok_and(|waiting| waiting > 0)
    }

    pub fn type_text(&mut self, text: &str) {
        // This fails only if QEMU has ended, which the next wait reports.
        let _ = self.keyboard.write_all(text.as_bytes());
    }

    /// Asks through QMP, then by signal, and last kills. Only a kill loses samples.
    pub fn stop(&mut self) -> io::Result<()> {
        // The plugin lets its vCPU go when we hang up.
        (self.launch, self.holds) = (None, None);
        // A QEMU that was stopped could not write its last samples.
        if self.qemu.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.qemu), Signal::CONT)?;
        }
        if self.monitor.execute("quit") && self.wait(GRACE)?.is_some()
            || self.wait(Duration::ZERO)?.is_some()
        {
            return Ok(());
        }
        kill_process(Pid::from_child(&self.qemu), Signal::TERM)?;
        if self.wait(GRACE)?.is_none() {
            self.qemu.kill()?;
        }
        self.qemu.wait().map(drop)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        // The holds may be tracing one of its threads.
        self.holds = None;
        let _ = self.qemu.wait();
    }
}
