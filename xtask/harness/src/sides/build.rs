//! Runs a case's build in the workspace.

use std::fs;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use qperf_analyzer::internal::text::{printable, read_text};
use rustix::process::Signal;
use wait_timeout::ChildExt;

use super::workspace::Workspace;
use crate::error::{Error, GitError, InputError};
use crate::job::{Case, Surroundings, build_command, build_outcome, mask_secrets};
use crate::qemu::Watchdog;

/// How soon Ctrl-C is noticed during a build, and how long the build then has to end.
const POLL: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(2);
const MAX_LOG_BYTES: u64 = 256 << 20;
const LINES_SHOWN: usize = 15;

impl Workspace<'_> {
    /// The case as it runs here, and where its programs run. It starts a new log.
    pub fn adopt(&self, case: &Case) -> Result<(Case, Surroundings), Error> {
        let place = self.surroundings.clone();
        place.log.iter().for_each(|log| _ = fs::remove_file(log));
        Ok((case.moved_to(&place.folder, |text| self.variables.rewrite(text))?, place))
    }

    /// The build never outlasts qperf, as the next check will use its folder.
    pub fn build(&self, script: &str, is_interrupted: impl Fn() -> bool) -> Result<(), Error> {
        let (watchdog, mut command) = (Watchdog::patient()?, build_command(script));
        self.surroundings.apply(&mut command);
        let status = command.process_group(watchdog.group()).spawn().and_then(|mut build| {
            while build.wait_timeout(POLL)?.is_none() {
                if is_interrupted() {
                    watchdog.signal_group(Signal::TERM);
                    build.wait_timeout(GRACE)?;
                    watchdog.signal_group(Signal::KILL);
                }
            }
            build.wait()
        });
        if is_interrupted() {
            Err(InputError::Interrupted.into())
        } else {
            build_outcome(script, status)
        }
    }

    /// Adds what the build printed to an error that came before the guest could start.
    pub fn explain(&self, error: Error) -> Error {
        use InputError::{BuildFailed, LauncherEnded, LauncherFailed};
        let (Error::Input(BuildFailed { .. } | LauncherFailed { .. } | LauncherEnded(_))
        | Error::File { .. }
        | Error::Binary(_)) = error
        else {
            return error;
        };
        let log = self.surroundings.log.as_ref().and_then(|it| read_text(it, MAX_LOG_BYTES).ok());
        let lines = Vec::from_iter(log.iter().flat_map(|log| log.lines()));
        // A parallel build prints much after its first error.
        let is_error =
            |line: &&str| ["error:", "error[", "Error:"].iter().any(|it| line.contains(it));
        let first = lines.iter().position(is_error).map_or(usize::MAX, |it| it.saturating_sub(2));
        let shown = lines.iter().skip(first.min(lines.len().saturating_sub(LINES_SHOWN)));
        let line = |line: &&str| format!("\n    {:.300}", printable(&mask_secrets(line)));
        let output = shown.take(LINES_SHOWN).map(line).collect();
        GitError::Unbuilt { cause: error.to_string(), output }.into()
    }
}
