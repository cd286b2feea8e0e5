//! The terminal in which a guest runs under `--interactive` or `--paused`. Each `start` and `stop` from
//! another terminal makes a run. The session is the guest's whole life, from which those runs are taken.

use std::fs::File;
use std::io;
use std::thread;

use qperf_analyzer::internal::reports::PAGE_FILE;
use qperf_analyzer::internal::run::Ending;
use qperf_analyzer::internal::text::{invocation, print_verbatim};

use super::raw_mode::RawMode;
use super::show::ShowFlags;
use super::terminal::Terminal;
use crate::error::{Error, GuestError, InputError};
use crate::live::Controller;
use crate::qemu::Link;
use crate::record::{Recorded, Recorder};
use crate::supervise::Observer;

struct LiveTerminal<'a> {
    controller: &'a mut Controller,
    terminal: &'a mut Terminal,
    is_interactive: bool,
}

pub fn record(
    recorder: &Recorder,
    controller: &mut Controller,
    terminal: &mut Terminal,
) -> Result<Recorded, Error> {
    let is_interactive = recorder.job.live.interactive;
    let has_escape_key = recorder.command.has_escape_key();
    let quit_keys = if is_interactive && has_escape_key { "Ctrl-A x" } else { "Ctrl-C" };
    announce(controller, terminal, quit_keys);
    let raw_mode = is_interactive.then(|| RawMode::enter(has_escape_key)).transpose();
    let _raw_mode =
        raw_mode.map_err(Error::file("set the terminal's mode with", "stty".as_ref()))?;
    let folder = controller.session.clone();
    recorder.record(&folder, &mut LiveTerminal { controller, terminal, is_interactive })
}

/// Tells the user how to control the guest.
pub fn announce(controller: &Controller, terminal: &mut Terminal, quit_keys: &str) {
    let state = if controller.is_sampling() { "on" } else { "off" };
    terminal.message(&format!(
        "qperf {}: sampling is {state}; use `{} start` and `stop` in another terminal, and {quit_keys} to end",
        std::process::id(),
        invocation()
    ));
}

/// Lists the session's runs, and summarizes any run that was still open when the guest ended.
pub fn conclude(
    controller: Controller,
    session: Recorded,
    show: &ShowFlags,
    terminal: &mut Terminal,
) -> Result<(), Error> {
    let end = session.run.end.clone();
    terminal.progress("writing reports");
    let runs = controller.finish(session)?;
    for run in &runs.stopped_runs {
        match run {
            Ok(folder) => terminal.print(&format!("{}\n", folder.join(PAGE_FILE).display())),
            Err(error) => terminal.warn(&[format!("a run was lost: {error}")]),
        }
    }
    if let Some((recorded, profile)) = &runs.last {
        show.summarize(terminal, recorded, profile);
        return recorded.verdict(profile);
    }
    if runs.stopped_runs.is_empty() {
        terminal.warn(&["nothing was recorded, as `start` was never run".into()]);
    }
    match end.reason {
        Ending::QemuFailed | Ending::FailurePattern | Ending::Garbled => {
            Err(GuestError::FailedWhilePaused(end.description).into())
        }
        Ending::DiskFull => Err(InputError::DiskFullWhilePaused(end.description).into()),
        _ => Ok(()),
    }
}

impl Observer for LiveTerminal<'_> {
    fn console_line(&mut self, line: &str) {
        if !self.is_interactive {
            self.terminal.console_line(line);
        }
    }

    fn console_bytes(&mut self, bytes: &[u8]) {
        if self.is_interactive {
            print_verbatim(bytes);
        }
    }

    fn keyboard(&mut self, mut keyboard: File) {
        if self.is_interactive {
            // A read from a terminal cannot be cancelled, so this thread ends with the process.
            thread::spawn(move || io::copy(&mut PlainStdin, &mut keyboard));
        }
    }

    fn tick(&mut self, link: &mut Link) {
        self.controller.poll(link);
    }

    fn progress(&mut self, _: &str) {
        if !self.is_interactive {
            let state = if self.controller.is_sampling() { "sampling" } else { "paused" };
            self.terminal.progress(state);
        }
    }

    fn message(&mut self, text: &str) {
        self.terminal.message(text);
    }

    fn is_interrupted(&self) -> bool {
        self.terminal.is_interrupted()
    }
}

/// Standard input, as a type that `io::copy` does not recognize. `io::copy` would use `splice`, which
/// holds the pipe's lock while it waits for a key, and so blocks QEMU's reads of the pipe.
struct PlainStdin;

impl io::Read for PlainStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer)
    }
}
