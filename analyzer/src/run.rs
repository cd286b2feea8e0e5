//! `run.json`, which describes a run: how QEMU was started, which ELFs were kept, and how the run
//! ended. The harness writes the file, because the plugin's recording lacks these facts.

use std::fmt;
use std::ops::Not;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use qperf_binary::ElfArgument;
use serde::{Deserialize, Serialize};

use crate::support::{Error, StoredFormat, json, printable, write_atomically};
use crate::window::WindowSpec;

pub const RUN_FILE: &str = "run.json";
pub const RECORDING_FILE: &str = "qperf.bin";
pub const CONSOLE_FILE: &str = "console.log";

/// The start of each warning that the guest gets input from the host, such as the date or packets.
pub const MAY_NOT_REPEAT: &str = "the run may not repeat: ";

const FORMAT: StoredFormat = StoredFormat { version: 1, max_bytes: 16 << 20, cure: "record again" };

/// Why a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The run is still going, or the harness was killed.
    #[default]
    Unfinished,
    GuestExited,
    QemuFailed,
    /// The guest failed, as shown by a console line, a command's status, a fault or missing output.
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
    /// The reason in words, as in "the guest powered off after 3.1 s".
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
    /// The guest ended QEMU with this status, which is 0 for a power-off.
    Status(i32),
    Reset,
    /// The guest was still running when something else ended the run.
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
    /// Tracked files had uncommitted changes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub dirty: bool,
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.10}{}", printable(&self.id), if self.dirty { "+changes" } else { "" })
    }
}

/// The run's `--setup` commands and `--guest-status`, which a comparison checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub setup: Vec<String>,
    pub guest_status: Option<i32>,
}

/// A copy of an ELF in the run folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptElf {
    /// The path, relative to the run folder.
    pub path: PathBuf,
    pub debug_path: Option<PathBuf>,
    /// The path of the ELF's split DWARF.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_path: Option<PathBuf>,
    /// For a file that `--symbols` found, its module id. The file is used only if the recording
    /// declares a module with that id.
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
    /// Warnings about how the run was set up.
    pub warnings: Vec<String>,
    /// The flags under which `check` or `--schedules` measured the run, for `diff` to use too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compared_with: Vec<String>,
    /// The value of `--per`, which applies to every later report unless that has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<String>,
    /// Runs of the first release lack this field, and are compared without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The time of the recording, in milliseconds since 1970. File times do not survive a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_at: Option<u64>,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(RUN_FILE);
        if !path.is_file() {
            let reason = format!("it is not a run folder, as it has no {RUN_FILE}");
            return Err(Error::stored(folder, reason));
        }
        Ok(Self { folder: folder.into(), ..FORMAT.read_json(&path)? })
    }

    pub fn save(&self) -> Result<(), Error> {
        write_atomically(&self.folder.join(RUN_FILE), json(&FORMAT.with_version(self)))
    }

    pub fn record_time(&mut self) {
        self.recorded_at = UNIX_EPOCH.elapsed().ok().map(|time| time.as_millis() as u64);
    }

    /// When the run was recorded. Without `recorded_at`, this is when the recording was last modified.
    pub fn time(&self) -> Option<SystemTime> {
        let stated = || UNIX_EPOCH.checked_add(Duration::from_millis(self.recorded_at?));
        stated().or_else(|| self.folder.join(RECORDING_FILE).metadata().ok()?.modified().ok())
    }

    /// The run's ELFs. `is_declared` says whether the recording has the module with an id.
    pub fn kept_elfs(&self, is_declared: impl Fn(u32) -> bool) -> Vec<ElfArgument> {
        let elfs = self.elfs.iter().filter(|elf| elf.found_as.is_none_or(&is_declared));
        let paths = elfs.flat_map(|elf| [&elf.path].into_iter().chain(&elf.debug_path));
        paths.map(|path| ElfArgument { path: self.folder.join(path), address: None }).collect()
    }
}
