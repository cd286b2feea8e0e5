//! `run.json`: what the harness knows about a run and the recording does not.

use std::path::{Path, PathBuf};

use qperf_binary::ElfArgument;
use serde::{Deserialize, Serialize};

use crate::support::{Error, json, read_text, write_atomically};
use crate::window::WindowSpec;

pub const RUN_FILE: &str = "run.json";
pub const RECORDING_FILE: &str = "qperf.bin";
pub const CONSOLE_FILE: &str = "console.log";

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
    FailurePattern,
    /// The guest's echo of a command differed from what was typed.
    Garbled,
    StoppedBeforeStart,
    Timeout,
    WorkloadTimeout,
    PostTimeout,
    Interrupted,
    DiskFull,
    /// `perf stop` ended the sampling, and the guest ran on.
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub reason: Ending,
    /// The same in words, as in "the guest powered off after 3.1 s".
    pub description: String,
    pub seconds: f64,
    pub qemu_exit_status: Option<i32>,
}

/// A copy of an ELF in the run folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptElf {
    /// The path from the run folder.
    pub path: PathBuf,
    pub debug_path: Option<PathBuf>,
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

    /// Whether QEMU's command line asks for more than one.
    pub fn has_several_vcpus(&self) -> bool {
        let topologies =
            self.command.windows(2).filter(|pair| matches!(&*pair[0], "-smp" | "--smp"));
        let parts = topologies.flat_map(|pair| pair[1].split(','));
        let mut counts = parts.filter(|it| !it.starts_with("maxcpus="));
        counts.any(|part| part.rsplit('=').next() != Some("1"))
    }

    pub fn kept_elfs(&self) -> Vec<ElfArgument> {
        let paths = self.elfs.iter().flat_map(|elf| [&elf.path].into_iter().chain(&elf.debug_path));
        paths.map(|path| ElfArgument { path: self.folder.join(path), address: None }).collect()
    }
}
