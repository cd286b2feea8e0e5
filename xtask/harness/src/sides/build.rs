//! Runs a case's `build` command in the private workspace, and explains why a build failed there.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use qperf_analyzer::internal::text::{printable, read_text};
use rustix::process::Signal;
use wait_timeout::ChildExt;

use super::workspace::Workspace;
use crate::error::{Error, GitError, InputError};
use crate::job::{Case, build_command, build_outcome, mask_secrets};
use crate::qemu::Watchdog;

/// How soon Ctrl-C is noticed during a build, and how long the build then has to end.
const POLL: Duration = Duration::from_millis(50);
const GRACE: Duration = Duration::from_secs(2);
const MAX_LOG_BYTES: u64 = 256 << 20;
const LINES_SHOWN: usize = 15;

impl Workspace<'_> {
    /// Runs the case's build, unless `is_built`. Gives the case with paths into the clone.
    pub fn build(
        &self,
        case: &Case,
        is_built: bool,
        is_interrupted: impl Fn() -> bool,
    ) -> Result<Case, Error> {
        self.surroundings.log.iter().for_each(|log| _ = fs::remove_file(log));
        let case = case.moved_to(&self.surroundings.folder, |text| self.variables.rewrite(text))?;
        self.refuse_outside_output(&case)?;
        if !is_built && let Some(script) = &case.build {
            self.run_script(script, is_interrupted).map_err(|error| self.explain(error))?;
        }
        Ok(case)
    }

    /// Runs a build. A watchdog kills it if qperf dies, as the next check will use the same folder.
    fn run_script(&self, script: &str, is_interrupted: impl Fn() -> bool) -> Result<(), Error> {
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
            return Err(InputError::Interrupted.into());
        }
        build_outcome(script, status)
    }

    /// Adds what the build printed, and a cure, to an error that came before the guest could start.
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
        let text = format!("{error}{}", String::from_iter(shown.take(LINES_SHOWN).map(line)));
        GitError::Unbuilt { missing: self.missing_path(&text), text }.into()
    }

    /// The last path in `text` that the user has and the clone lacks, up to its first missing folder.
    /// For `cc -I../sdk/include`, that may be `../sdk`.
    fn missing_path(&self, text: &str) -> Option<PathBuf> {
        let words = text.rsplit(|it: char| it.is_whitespace() || "'\"`:=,;()".contains(it));
        let mut paths = words.filter(|word| word.contains('/')).map(|word| {
            let path = Path::new(word.trim_start_matches("-I").trim_start_matches("-L"));
            path.strip_prefix(&self.surroundings.folder).unwrap_or(path)
        });
        paths.find_map(|path| {
            let lacking =
                path.ancestors().take_while(|it| !self.surroundings.folder.join(it).exists());
            lacking.last().filter(|it| it.exists()).map(PathBuf::from)
        })
    }
}
