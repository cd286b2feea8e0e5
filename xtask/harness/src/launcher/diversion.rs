//! Makes a launcher run the *stand-in*, a script that passes its command line to the harness, where it
//! means to run QEMU.
//!
//! On Linux a preloaded library does so, and the launcher sees the same `PATH` and the same QEMU as
//! without qperf. macOS strips such a library from `make` and from the shell, so there the stand-in is
//! first on `PATH`, under the name of each QEMU.

use std::ffi::OsString;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::call::QEMU_PREFIX;

const STAND_IN: &str = include_str!("stand-in.sh");
const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload"));

pub type Variables = Vec<(OsString, OsString)>;

pub struct Diversion {
    /// The folder that holds the stand-in, and the library or the links that lead to it.
    folder: PathBuf,
}

impl Diversion {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        let diversion = Self { folder: scratch.join("bin") };
        fs::create_dir(&diversion.folder)?;
        fs::write(diversion.stand_in(), STAND_IN)?;
        fs::set_permissions(diversion.stand_in(), fs::Permissions::from_mode(0o700))?;
        Ok(diversion)
    }

    /// The variables to set for a launcher that would otherwise have `environment`.
    pub fn variables(&self, environment: &Variables) -> io::Result<Variables> {
        let old = |name| environment.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        let with_first = |name: &'static str, first: PathBuf| {
            let rest = old(name).map(|it| Vec::from_iter(env::split_paths(&it)));
            let joined = env::join_paths([first].into_iter().chain(rest.unwrap_or_default()));
            joined.map(|value| (name.into(), value)).map_err(io::Error::other)
        };
        if cfg!(target_os = "linux") {
            let library = self.folder.join("preload.so");
            fs::write(&library, PRELOAD)?;
            let stand_in = ("QPERF_STAND_IN".into(), self.stand_in().into());
            // A build's tool that has AddressSanitizer would refuse to run behind any other library.
            let for_sanitizer = with_first("ASAN_OPTIONS", "verify_asan_link_order=0".into())?;
            return Ok(vec![with_first("LD_PRELOAD", library)?, stand_in, for_sanitizer]);
        }
        let path = old("PATH").unwrap_or_default();
        for entry in env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten() {
            let link = self.folder.join(entry.file_name());
            if entry.file_name().to_string_lossy().starts_with(QEMU_PREFIX) && !link.exists() {
                symlink(self.stand_in(), link)?;
            }
        }
        // CMake searches these folders before `PATH`, and so does not store a link's temporary path.
        let for_cmake = ("CMAKE_PROGRAM_PATH".into(), old("CMAKE_PROGRAM_PATH").unwrap_or(path));
        Ok(vec![with_first("PATH", self.folder.clone())?, for_cmake])
    }

    /// Takes the library and the links out of the environment with which the stand-in was called.
    pub fn undo(&self, environment: &mut Variables) {
        environment.retain_mut(|(name, value)| {
            if name != "LD_PRELOAD" && name != "PATH" {
                return true;
            }
            let others = env::split_paths(value).filter(|it| !it.starts_with(&self.folder));
            *value = env::join_paths(others).unwrap_or_default();
            !value.is_empty()
        });
    }

    fn stand_in(&self) -> PathBuf {
        self.folder.join("stand-in")
    }
}
