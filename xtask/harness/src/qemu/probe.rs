//! Finds out, before a run, whether this QEMU can load the plugin and in which version.

use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use qperf_analyzer::internal::text::printable;
use qperf_format::settings::{API_VARIABLE, NEWEST_API};
use regex::Regex;
use wait_timeout::ChildExt;

use super::{Scratch, Watchdog};
use crate::error::{Error, QemuError};

const OLDEST: (u32, u32) = (7, 2);
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Installation {
    pub version: String,
    /// The version of the plugin API to declare.
    pub api: u32,
}

impl Installation {
    pub fn probe(program: &str, scratch: &Scratch) -> Result<Self, Error> {
        let banner = output(Command::new(program).arg("--version"), program)?;
        let Some([version, major, minor]) =
            captures(r"QEMU emulator version ((\d+)\.(\d+)[.\d]*)", &banner)
        else {
            return Err(QemuError::NotQemu(program.into()).into());
        };
        if (major.parse().unwrap_or(0), minor.parse().unwrap_or(0)) < OLDEST {
            let (program, version) = (program.into(), version.into());
            return Err(QemuError::TooOld { program, version, oldest: OLDEST }.into());
        }

        // QEMU answers a version that is too high with the highest that it has.
        let mut load = Command::new(program);
        load.args(["-M", "none", "-nodefaults", "-nic", "none", "-display", "none", "-plugin"]);
        let answer = output(
            load.arg(scratch.plugin_option()).env(API_VARIABLE, i32::MAX.to_string()),
            program,
        )?;
        if let Some(api) = captures(r"supports only up to version (\d+)", &answer)
            .and_then(|[api]| api.parse().ok())
        {
            return Ok(Self { version: version.into(), api: NEWEST_API.min(api) });
        }
        if answer.contains("invalid option") || answer.contains("not enabled") {
            return Err(QemuError::NoPlugins(program.into()).into());
        }
        let said = printable(answer.trim()).into();
        Err(QemuError::PluginNotLoaded { program: program.into(), said }.into())
    }
}

fn captures<'a, const N: usize>(pattern: &str, text: &'a str) -> Option<[&'a str; N]> {
    Some(Regex::new(pattern).expect("a valid pattern").captures(text)?.extract().1)
}

/// What the command prints, on either stream.
fn output(command: &mut Command, program: &str) -> Result<String, Error> {
    let watchdog = Watchdog::start()?;
    let mut run = || {
        let mut file = tempfile::tempfile()?;
        let mut child = command
            .process_group(watchdog.group())
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file.try_clone()?)
            .spawn()?;
        if child.wait_timeout(PATIENCE)?.is_none() {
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
