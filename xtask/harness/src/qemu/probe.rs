//! Finds out, before a run, whether this QEMU can load the plugin and with which plugin API.

use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use qperf_analyzer::internal::text::printable;
use qperf_format::arch::ArchId;
use qperf_format::plan::Plan;
use qperf_format::settings::{API_VARIABLE, FIRST_API_WITH_REGISTERS, NEWEST_API};
use regex::regex;
use wait_timeout::ChildExt;

use super::{CommandLine, Scratch, Watchdog};
use crate::error::{Error, QemuError};

const OLDEST: (u32, u32) = (7, 2);
/// How long QEMU gets for each answer.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Installation {
    pub version: String,
    /// The version of the plugin API to declare.
    pub api: u32,
    /// The major and the minor number of the version.
    release: (u32, u32),
}

impl Installation {
    pub fn probe(program: &str, scratch: &Scratch) -> Result<Self, Error> {
        let banner = output(Command::new(program).arg("--version"), program)?;
        let found = regex!(r"QEMU emulator version ((\d+)\.(\d+)[.\d]*)").captures(&banner);
        let (_, [version, major, minor]) =
            found.ok_or(QemuError::NotQemu(program.into()))?.extract();
        let release = (major.parse().unwrap_or(0), minor.parse().unwrap_or(0));
        if release < OLDEST {
            let (program, version) = (program.into(), version.into());
            return Err(QemuError::TooOld { program, version, oldest: OLDEST }.into());
        }

        // The plugin declares too high an API version, and QEMU's refusal names the highest it has.
        let mut load = Command::new(program);
        load.args(["-M", "none", "-nodefaults", "-nic", "none", "-display", "none", "-plugin"]);
        load.arg(scratch.plugin_option()).env(API_VARIABLE, i32::MAX.to_string());
        let answer = output(&mut load, program)?;
        let found = regex!(r"supports only up to version (\d+)").captures(&answer);
        if let Some(api) = found.and_then(|found| found[1].parse().ok()) {
            return Ok(Self { version: version.into(), api: NEWEST_API.min(api), release });
        }
        if answer.contains("invalid option") || answer.contains("not enabled") {
            return Err(QemuError::NoPlugins(program.into()).into());
        }
        let said = printable(answer.trim()).into();
        Err(QemuError::PluginNotLoaded { program: program.into(), said }.into())
    }

    /// Tells the plugin how this release differs from later ones, in a run of this command.
    pub fn adapt(&self, plan: &mut Plan, command: &CommandLine) -> Result<(), QemuError> {
        let is_x86 = matches!(plan.settings.arch.id, ArchId::I386 | ArchId::X86_64);
        plan.devices_end_blocks = self.release >= (8, 2) || command.has_any(&["icount"]);
        plan.hangs_in_page_walks = is_x86 && ((8, 1)..(9, 2)).contains(&self.release);
        if plan.hangs_in_page_walks && plan.settings.cache.is_some() {
            return Err(QemuError::HangsWithCaches(self.version.clone()));
        } else if self.api < FIRST_API_WITH_REGISTERS && plan.settings.memory.is_some() {
            return Err(QemuError::HidesStackPointer(self.version.clone()));
        }
        Ok(())
    }
}

/// What the command prints, on either stream.
fn output(command: &mut Command, program: &str) -> Result<String, Error> {
    let watchdog = Watchdog::start()?;
    let mut run = || {
        let mut file = tempfile::tempfile()?;
        command.process_group(watchdog.group()).stdin(Stdio::null());
        let mut child = command.stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
        if child.wait_timeout(TIMEOUT)?.is_none() {
            child.kill()?;
            child.wait()?;
        }
        let mut text = Vec::new();
        file.rewind()?;
        file.take(4096).read_to_end(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    };
    run().map_err(|reason: std::io::Error| match reason.kind() {
        ErrorKind::NotFound => QemuError::NotFound(program.into()).into(),
        _ => QemuError::CannotRun { program: program.into(), reason }.into(),
    })
}
