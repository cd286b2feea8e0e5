//! Runs a launcher: a Makefile, script or xtask that starts QEMU.
//!
//! Where the launcher means to run QEMU, it runs a stand-in. That passes its command line to the harness,
//! which then starts QEMU itself, as in any other run.

mod bypass;
mod call;
mod diversion;

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use qperf_analyzer::internal::text::{printable, without_commands};
use rustix::process::Signal;

use crate::error::{Error, InputError, UsageError};
use crate::job::Surroundings;
use crate::job::secrets::Environment;
use crate::qemu::{CommandLine, Scratch, Watchdog};
use bypass::BypassSearch;
pub use call::is_launcher;
use call::{Call, boots_guest};
use diversion::Diversion;

/// The launcher gets this variable. If it starts qperf in turn, as when qperf is cargo's runner, the inner
/// qperf sees the variable and refuses to recurse.
const INSIDE_VARIABLE: &str = "QPERF_LAUNCHER";
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How often to look for a QEMU that was started without a stand-in.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long to wait for a stand-in that the launcher left in the background as it ended.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);
/// How long the launcher's steps after QEMU may take.
const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

pub fn refuse_nesting() -> Result<(), Error> {
    let Some(outer) = env::var_os(INSIDE_VARIABLE) else { return Ok(()) };
    Err(UsageError::InsideLauncher(outer.display().to_string()).into())
}

pub struct Launcher {
    /// The launcher's command for messages, with its secrets masked.
    shown: String,
    child: Child,
    /// The call that boots the guest.
    boot: Option<Call>,
    /// Answered calls are kept, because an answer lasts only while its pipe is open.
    answered: Vec<Call>,
    /// QEMU's exit status and the console's file, once the guest has run.
    result: RefCell<(i32, PathBuf)>,
    diversion: Diversion,
    watchdog: Watchdog,
    scratch: Scratch,
}

impl Launcher {
    /// Runs the launcher, with any build of its own, until it calls QEMU to boot a guest.
    pub fn start(
        words: &[String],
        surroundings: Option<&Surroundings>,
    ) -> Result<(Self, CommandLine), Error> {
        let scratch = Scratch::new()?;
        let environment =
            surroundings.map_or(env::vars_os().collect(), |it| it.environment.clone());
        let divert = || {
            fs::create_dir(scratch.path().join("calls"))?;
            // The stand-in compares its output with this file, to tell whether the launcher captures it.
            let log = surroundings.and_then(|it| it.log.clone());
            symlink(
                log.unwrap_or(format!("/proc/{}/fd/2", process::id()).into()),
                scratch.path().join("output"),
            )?;
            let diversion = Diversion::new(scratch.path())?;
            Ok((diversion.variables(&environment)?, diversion))
        };
        let (variables, diversion) = divert().map_err(Error::file("write in", scratch.path()))?;
        let watchdog = Watchdog::patient()?;
        let shown = printable(&Environment::new(surroundings).masked_launcher(words)).into_owned();
        let mut command = Command::new(&words[0]);
        command.stdout(io::stderr());
        surroundings.iter().for_each(|it| it.apply(&mut command));
        let child = command
            .args(&words[1..])
            .envs(variables)
            .env(INSIDE_VARIABLE, &shown)
            .process_group(watchdog.group())
            .stdin(Stdio::null())
            .spawn()
            .map_err(Error::file("run", words[0].as_ref()))?;
        let (answered, result) = (Vec::new(), RefCell::new((1, PathBuf::new())));
        let mut launcher =
            Self { shown, child, boot: None, answered, result, diversion, watchdog, scratch };
        let (call, program) = launcher.await_boot()?;
        let command = CommandLine {
            program: program.display().to_string(),
            arguments: call.arguments.clone(),
            surroundings: Some(call.surroundings.clone()),
        };
        launcher.boot = Some(call);
        Ok((launcher, command))
    }

    /// Whether the launcher has killed the stand-in, which it believes to be QEMU, as `timeout` does.
    pub fn has_given_up(&self) -> bool {
        self.boot.as_ref().is_some_and(|call| !call.is_waiting())
    }

    /// Passes Ctrl-C on, as the terminal would have, so that the launcher skips its next steps.
    pub fn interrupt(&self) {
        self.watchdog.signal_group(Signal::INT);
    }

    /// Remembers the exit status and the console that the stand-in will give the launcher.
    pub fn set_result(&self, status: i32, console: &Path) {
        self.result.replace((status, console.into()));
    }

    /// Lets the launcher go on from where it called QEMU. Returns a warning if it had to be ended.
    pub fn finish(&mut self) -> Option<String> {
        let (mut call, (status, console)) = (self.boot.take()?, self.result.take());
        let _ = copy_for_log(&console, &self.scratch.path().join("console"));
        call.exit(status, &console);
        let since = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            if !matches!(self.next_boot(), Ok(None)) {
                return Some(format!("`{}` starts QEMU again; qperf ended it there", self.shown));
            }
            if since.elapsed() > CLEAN_UP_TIME {
                return Some(format!("`{}` outlived QEMU; qperf ended it", self.shown));
            }
            thread::sleep(POLL_INTERVAL);
        }
        None
    }

    fn await_boot(&mut self) -> Result<(Call, PathBuf), InputError> {
        let (mut searched, mut ended, mut bypass) = (Instant::now(), None, BypassSearch::default());
        loop {
            let launcher = self.shown.clone();
            let lost = |reason| InputError::LauncherLost { launcher: launcher.clone(), reason };
            if let Some(boot) = self.next_boot().map_err(lost)? {
                return Ok(boot);
            }
            if let Some(status) = self.child.try_wait().map_err(lost)?
                && ended.get_or_insert_with(Instant::now).elapsed() > STRAGGLER_TIME
            {
                return Err(match status.success() {
                    true => InputError::LauncherEnded(launcher),
                    false => InputError::LauncherFailed { launcher, status },
                });
            }
            if searched.elapsed() > SEARCH_INTERVAL {
                searched = Instant::now();
                if let Some(program) = bypass.end_qemu(self.child.id(), self.watchdog.group()) {
                    let program = printable(&program).into_owned();
                    return Err(InputError::LauncherBypassed { launcher, program });
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// The next call that boots a guest, and its real QEMU. Queries such as `--version` are run at once.
    fn next_boot(&mut self) -> io::Result<Option<(Call, PathBuf)>> {
        while let Some(mut call) = Call::take(&self.scratch.path().join("calls"))? {
            self.diversion.undo(&mut call.surroundings.environment);
            let program = call.real_program();
            let program =
                program.ok_or_else(|| io::Error::other(format!("{} is gone", call.name)))?;
            if boots_guest(&call.arguments) {
                return Ok(Some((call, program)));
            }
            call.run(&program);
            self.answered.push(call);
        }
        Ok(None)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.finish();
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Copies the console, escaping any text that a CI service would obey as a command. The stand-in prints
/// this copy if its output is a pipe.
fn copy_for_log(console: &Path, copy: &Path) -> io::Result<()> {
    let mut console = BufReader::new(File::open(console)?);
    let (mut copy, mut line) = (BufWriter::new(File::create(copy)?), Vec::new());
    while console.read_until(b'\n', &mut line)? > 0 {
        copy.write_all(&without_commands(&line))?;
        line.clear();
    }
    copy.flush()
}
