//! A running QEMU, which never outlives this process.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use qperf_format::plan::Plan;
use qperf_format::settings::API_VARIABLE;
use rustix::process::{Pid, Signal, kill_process};
use wait_timeout::ChildExt;

use super::monitor::Monitor;
use super::{CommandLine, Installation, Scratch, Watchdog};
use crate::error::Error;

/// How long QEMU gets to obey each request to end.
const GRACE: Duration = Duration::from_secs(5);

pub struct Process {
    qemu: Child,
    monitor: Monitor,
    _watchdog: Watchdog,
}

impl Process {
    pub fn start(
        command: &CommandLine,
        installation: &Installation,
        plan: &Plan,
        scratch: &Scratch,
        [console, log]: [File; 2],
    ) -> Result<Self, Error> {
        scratch.write("plan", &plan.encode())?;
        let socket = scratch.path().join("qmp");
        // QEMU sends no event before its monitor's handshake, and a guest can end sooner than that. So
        // the guest is held until then, unless the command holds it for someone else to start.
        let holds_guest = !command.has_any(&["S", "preconfig"]);
        let monitor =
            Monitor::listen(&socket, holds_guest).map_err(Error::file("listen on", &socket))?;
        let watchdog = Watchdog::start()?;
        let mut qemu = Command::new(&command.program);
        if let Some(surroundings) = &command.surroundings {
            qemu.current_dir(&surroundings.folder)
                .env_clear()
                .envs(surroundings.environment.clone());
        }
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
            .args(holds_guest.then_some("-S"))
            .env(API_VARIABLE, installation.api.to_string())
            .process_group(watchdog.group())
            .stdin(Stdio::piped())
            .stdout(console)
            .stderr(log)
            .spawn()
            .map_err(Error::file("run", command.program.as_ref()))?;
        Ok(Self { qemu, monitor, _watchdog: watchdog })
    }

    /// QEMU's status, if it ends within this time.
    pub fn wait(&mut self, time: Duration) -> io::Result<Option<ExitStatus>> {
        // `Child::wait_timeout` would close the guest's keyboard.
        let keyboard = self.qemu.stdin.take();
        let status = self.qemu.wait_timeout(time);
        self.qemu.stdin = keyboard;
        self.monitor.poll();
        status
    }

    pub fn id(&self) -> u32 {
        self.qemu.id()
    }

    /// Another way into QEMU's standard input.
    pub fn keyboard(&self) -> Option<File> {
        self.qemu.stdin.as_ref()?.as_fd().try_clone_to_owned().ok().map(File::from)
    }

    pub fn shutdown_reason(&self) -> Option<&str> {
        self.monitor.shutdown_reason.as_deref()
    }

    pub fn type_text(&mut self, text: &str) {
        // This fails only if QEMU has ended, which the next wait reports.
        let _ = self.qemu.stdin.as_mut().map(|keyboard| keyboard.write_all(text.as_bytes()));
    }

    /// Asks through QMP, then by signal, and last kills. Only a kill loses samples.
    pub fn stop(&mut self) -> io::Result<()> {
        if self.monitor.quit() && self.wait(GRACE)?.is_some()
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
        let _ = self.qemu.wait();
    }
}
