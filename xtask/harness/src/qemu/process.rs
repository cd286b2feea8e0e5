//! Starts QEMU with the plugin, serves it while it runs, and ends it. QEMU never outlives this process.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use qperf_format::Wire;
use qperf_format::plan::Plan;
use qperf_format::settings::API_VARIABLE;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use wait_timeout::ChildExt;

use super::disks::{check_disks, cover_disks, tie_devices_to_vcpus};
use super::hazards::display_hazard;
use super::link::Link;
use super::memory_files::protect_memory_files;
use super::monitor::Monitor;
use super::sync_points::{PollPoint, Release, SyncServer, SyncSetup};
use super::{CommandLine, Installation, Scratch, Watchdog, option_value};
use crate::error::{Error, QemuError};

/// How long QEMU gets to obey each request to end.
const GRACE: Duration = Duration::from_secs(5);
/// How long [`Process::nudge`] waits for QEMU. No figure depends on it.
const NUDGE_TIMEOUT: Duration = Duration::from_secs(30);

/// What a deterministic run needs.
pub struct Repeating {
    /// The guest time in which each vCPU gets one time slice. A run without it has no sync points.
    pub slice_micros: Option<u64>,
    /// Takes the hazards, which are reasons why the run may not repeat, that are found once QEMU runs.
    pub hazards: Sender<String>,
    /// The run's time limit, which also limits every wait for QEMU's monitors.
    pub timeout: Duration,
}

pub struct Process {
    qemu: Child,
    keyboard: PipeWriter,
    /// The other end of that pipe. On macOS, only that end tells how much is unread.
    keys: PipeReader,
    pub monitor: Monitor,
    launch: Option<Launch>,
    pub link: Link,
    /// Whether the plugin stops the guest at repeatable points, and keys are pressed only there.
    pub has_sync_points: bool,
    sync_server: Option<SyncServer>,
    /// The folder that takes the guest's writes to its disks.
    overlays: Option<Arc<Scratch>>,
    _watchdog: Watchdog,
}

/// What is left to do once QEMU's monitor is ready.
struct Launch {
    /// A deterministic run's scratch folder, and where its hazards go.
    repeating: Option<(Arc<Scratch>, Sender<String>)>,
    sync_setup: Option<SyncSetup>,
    starts_guest: bool,
}

impl Process {
    pub fn start(
        command: &CommandLine,
        installation: &Installation,
        plan: &Plan,
        link: Link,
        repeating: Option<Repeating>,
        scratch: &Arc<Scratch>,
        [console, log]: [File; 2],
    ) -> Result<Self, Error> {
        let cannot_run = Error::file("run", command.program.as_ref());
        let mut command = command.clone();
        if repeating.is_some() {
            tie_devices_to_vcpus(&mut command, scratch)?;
            protect_memory_files(&mut command, scratch)?;
        }
        // QEMU sends no event before its monitor's handshake, and a guest can end sooner than that. So
        // the guest is stopped until then, unless the command stops it for someone else to start.
        let starts_guest = !command.has_any(&["S", "preconfig"]);
        let plan_file = option_value(&scratch.write("plan", &plan.to_bytes())?);
        command.add(&["-plugin", &format!("{},plan={plan_file}", scratch.plugin_option())]);
        command.add(&["-chardev", &scratch.chardev("qmp"), "-qmp", "chardev:qperf-qmp"]);
        let (keys, keyboard) = io::pipe().map_err(&cannot_run)?;
        let reads_clock = plan.deadline.is_some()
            || plan.settings.timing.as_ref().is_some_and(|it| it.instruction_shift.is_some());
        let set_up = |slice_micros| {
            let keys = keys.try_clone().map_err(&cannot_run)?;
            SyncSetup::new(&mut command, scratch, keys, slice_micros, reads_clock)
        };
        let sync_setup =
            repeating.as_ref().and_then(|it| it.slice_micros).map(set_up).transpose()?;
        let mut monitor = Monitor::new(scratch.listen("qmp")?);
        monitor.deadline = repeating.as_ref().and_then(|it| Instant::now().checked_add(it.timeout));
        let watchdog = Watchdog::start()?;
        let mut qemu = Command::new(&command.program);
        command.surroundings.iter().for_each(|it| it.apply(&mut qemu));
        let qemu = qemu
            .args(&command.arguments)
            .args(starts_guest.then_some("-S"))
            .env(API_VARIABLE, installation.api.to_string())
            .process_group(watchdog.group())
            .stdin(keys.try_clone().map_err(&cannot_run)?)
            .stdout(console)
            .stderr(log)
            .spawn()
            .map_err(&cannot_run)?;
        let repeating = repeating.map(|it| (scratch.clone(), it.hazards));
        Ok(Self {
            qemu,
            keyboard,
            keys,
            monitor,
            link,
            has_sync_points: sync_setup.is_some(),
            launch: Some(Launch { repeating, sync_setup, starts_guest }),
            sync_server: None,
            overlays: None,
            _watchdog: watchdog,
        })
    }

    /// Serves QEMU and the plugin for this long, and gives QEMU's status if it has ended. The wait ends
    /// early when a deterministic guest stops for a poll.
    pub fn wait(&mut self, time: Duration) -> io::Result<Option<ExitStatus>> {
        self.sync_server.take_if(|server| !server.serve(time, &mut self.monitor));
        let status = match self.sync_server {
            Some(_) => self.qemu.try_wait(),
            None => self.qemu.wait_timeout(time),
        };
        self.monitor.poll();
        if self.link.poll() {
            self.nudge();
        }
        if let Some(launch) = self.launch.take_if(|_| self.monitor.is_ready) {
            self.launch_guest(launch);
        }
        status
    }

    fn launch_guest(&mut self, Launch { repeating, sync_setup, starts_guest }: Launch) {
        if let Some((scratch, hazards)) = repeating {
            let disks = cover_disks(&mut self.monitor, &scratch);
            self.overlays = (!disks.is_empty()).then_some(scratch);
            let found = disks.into_iter().chain([display_hazard(&mut self.monitor)]);
            found.flatten().for_each(|it| drop(hazards.send(it)));
            self.sync_server = sync_setup.and_then(|setup| {
                let plugin = self.link.take_sync_points()?;
                SyncServer::start(setup, plugin, self.qemu.id(), &mut self.monitor, hazards)
            });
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

    /// Where a deterministic guest is, if it is stopped for a poll.
    pub fn poll_point(&self) -> Option<PollPoint> {
        self.sync_server.as_ref()?.poll_point()
    }

    /// Gives a key to the stopped guest, and says whether its UART had room for it.
    pub fn press(&mut self, key: u8) -> bool {
        let write = || drop(self.keyboard.write_all(&[key]));
        self.sync_server.as_mut().is_some_and(|server| server.press(write, &mut self.monitor))
    }

    /// Resumes a guest that is stopped for a poll.
    pub fn release(&mut self, release: Release) {
        if let Some(server) = &mut self.sync_server {
            server.release(release, &mut self.monitor);
        }
    }

    /// Stops a running guest and lets it go on. QEMU then calls the plugin on each vCPU's thread, which
    /// is where the plugin can remove or restore its instrumentation after a pause or a resume.
    fn nudge(&mut self) {
        // A vCPU at a sync point could not stop, and a guest that has not started needs no nudge.
        if self.has_sync_points || !self.monitor.is_ready {
            return;
        }
        self.monitor.deadline = Some(Instant::now() + NUDGE_TIMEOUT);
        let mut call = |command| self.monitor.call(command, json!({}));
        if call("query-status").is_ok_and(|status| status["running"] == true) {
            // These commands fail only if QEMU is ending, which the next wait reports.
            let _ = call("stop").and_then(|_| call("cont"));
        }
    }

    pub fn id(&self) -> u32 {
        self.qemu.id()
    }

    /// A duplicate of the pipe to QEMU's standard input.
    pub fn keyboard(&self) -> Option<File> {
        self.keyboard.try_clone().ok().map(|pipe| OwnedFd::from(pipe).into())
    }

    pub fn has_unread_keys(&self) -> bool {
        rustix::io::ioctl_fionread(&self.keys).is_ok_and(|waiting| waiting > 0)
    }

    pub fn type_text(&mut self, text: &str) {
        // Writing fails only if QEMU has ended, which the next wait reports.
        let _ = self.keyboard.write_all(text.as_bytes());
    }

    /// Ends QEMU: first by a QMP command, then by a signal, and last by a kill. Only a kill loses samples.
    pub fn stop(&mut self) -> io::Result<()> {
        // The plugin lets a vCPU go on from its sync point when the harness hangs up.
        (self.launch, self.sync_server) = (None, None);
        self.link.take_sync_points();
        // If a signal has suspended QEMU, it must run again to write its last samples.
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
        // The server may be tracing QEMU's RCU thread, and must detach before QEMU can be reaped.
        self.sync_server = None;
        let _ = self.qemu.wait();
    }
}
