//! `run.json`: what the harness knows about a run and the recording does not.

use std::fmt;
use std::ops::Not;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use qperf_binary::ElfArgument;
use serde::{Deserialize, Serialize};

use crate::support::{Error, json, printable, read_text, write_atomically};
use crate::window::WindowSpec;

pub const RUN_FILE: &str = "run.json";
pub const RECORDING_FILE: &str = "qperf.bin";
pub const CONSOLE_FILE: &str = "console.log";

/// Each warning about something in a run that follows the host starts with this.
pub const MAY_NOT_REPEAT: &str = "the run may not repeat: ";

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

/// Why a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It is still running, or the harness was killed.
    #[default]
    Unfinished,
    GuestExited,
    QemuFailed,
    /// The guest said or showed that it had failed: by a console line, a command's status, a fault, or
    /// output that lacks what was expected.
    FailurePattern,
    /// The guest's echo of a command differed from what was typed.
    Garbled,
    StoppedBeforeStart,
    Timeout,
    WorkloadTimeout,
    PostTimeout,
    Interrupted,
    DiskFull,
    /// `stop` ended the sampling, and the guest ran on.
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub reason: Ending,
    /// The same in words, as in "the guest powered off after 3.1 s".
    pub description: String,
    pub seconds: f64,
    pub qemu_exit_status: Option<i32>,
    /// QEMU ended because the guest asked for a reset.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_reset: bool,
    /// The guest reset itself, and QEMU booted it again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_rebooted: bool,
    /// A typed command ended with the status that `--guest-status` asks for.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_command_with_status: bool,
}

/// The last thing that the guest itself did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestEnd {
    /// It ended QEMU with this status, which is 0 for a power-off.
    Status(i32),
    Reset,
    /// It was still running when something else ended the run.
    Running,
}

impl RunEnd {
    pub fn of_guest(&self) -> GuestEnd {
        match (self.reason, self.qemu_exit_status) {
            (Ending::GuestExited, _) if self.is_reset => GuestEnd::Reset,
            (Ending::GuestExited, Some(status)) => GuestEnd::Status(status),
            _ => GuestEnd::Running,
        }
    }
}

impl fmt::Display for GuestEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "ended with status {status}"),
            Self::Reset => f.write_str("reset itself"),
            Self::Running => f.write_str("ran on"),
        }
    }
}

/// The commit that was checked out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// Tracked files differed from it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub dirty: bool,
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.10}{}", printable(&self.id), if self.dirty { "+changes" } else { "" })
    }
}

/// What a job asked for, beyond its command and its window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub setup: Vec<String>,
    pub guest_status: Option<i32>,
}

/// A copy of an ELF in the run folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptElf {
    /// The path from the run folder.
    pub path: PathBuf,
    pub debug_path: Option<PathBuf>,
    /// Its split DWARF.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_path: Option<PathBuf>,
    /// For a file that a search found, its id. It counts only once the recording has declared that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_as: Option<u32>,
}

impl KeptElf {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.path].into_iter().chain(&self.debug_path).chain(&self.split_path)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(skip)]
    pub folder: PathBuf,
    pub qemu_version: String,
    /// QEMU's command line, without the arguments that attach qperf.
    pub command: Vec<String>,
    pub deterministic: bool,
    pub elfs: Vec<KeptElf>,
    pub window: WindowSpec,
    pub end: RunEnd,
    /// Doubts about how the run was set up.
    pub warnings: Vec<String>,
    /// The flags under which `check` judged the run or its schedules were measured, so that `diff`
    /// compares it in the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compared_with: Vec<String>,
    /// A run of the first release has none, and is compared by its method alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// When it was recorded, in milliseconds since 1970. A copy or a cache changes its files' times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(RUN_FILE);
        if !path.is_file() {
            return Err(Error::stored(
                folder,
                format!("it is not a run folder, as it has no {RUN_FILE}"),
            ));
        }
        let text = &read_text(&path, MAX_BYTES)?;
        let damaged =
            |error| Error::stored(&path, format!("it is damaged ({error}); record again"));
        let Versioned::<()> { version, .. } = serde_json::from_str(text).map_err(damaged)?;
        if version > VERSION {
            return Err(Error::later_version(&path, version, VERSION));
        }
        Ok(Self { folder: folder.into(), ..serde_json::from_str(text).map_err(damaged)? })
    }

    pub fn save(&self) -> Result<(), Error> {
        write_atomically(
            &self.folder.join(RUN_FILE),
            json(&Versioned { version: VERSION, content: self }),
        )
    }

    pub fn note_time(&mut self) {
        self.recorded_at = UNIX_EPOCH.elapsed().ok().map(|time| time.as_millis() as u64);
    }

    /// For a run that did not note its time, that of its recording, which no report rewrites.
    pub fn time(&self) -> Option<SystemTime> {
        let noted =
            self.recorded_at.and_then(|it| UNIX_EPOCH.checked_add(Duration::from_millis(it)));
        noted.or_else(|| self.folder.join(RECORDING_FILE).metadata().ok()?.modified().ok())
    }

    pub fn kept_elfs(&self) -> Vec<ElfArgument> {
        self.kept_elfs_where(|_| true)
    }

    pub(crate) fn kept_elfs_where(&self, is_declared: impl Fn(u32) -> bool) -> Vec<ElfArgument> {
        let elfs = self.elfs.iter().filter(|elf| elf.found_as.is_none_or(&is_declared));
        let paths = elfs.flat_map(|elf| [&elf.path].into_iter().chain(&elf.debug_path));
        paths.map(|path| ElfArgument { path: self.folder.join(path), address: None }).collect()
    }
}
