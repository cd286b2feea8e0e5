//! A private temporary folder for what only the running QEMU needs, such as the plugin and sockets.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use super::Watchdog;
use crate::error::Error;

pub const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin"));
pub const PLUGIN_FILE: &str = "qperf-plugin.so";
/// The longest usable `$TMPDIR`, in bytes. A socket's whole path is limited to 104 bytes.
const LONGEST_PARENT: usize = 70;

pub struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    /// Makes the folder, with the plugin in it.
    pub fn new() -> Result<Self, Error> {
        let is_usable = |parent: &PathBuf| {
            // `LD_PRELOAD` cannot name a file whose path has a space or a colon.
            let fits = |path: &str| path.len() <= LONGEST_PARENT && !path.contains([' ', ':']);
            parent.is_absolute() && parent.to_str().is_some_and(fits)
        };
        let parent = Some(env::temp_dir()).filter(is_usable).unwrap_or("/tmp".into());
        let mut builder = tempfile::Builder::new();
        builder.prefix("qperf-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            builder.tempdir_in(&parent).map_err(Error::file("create a folder in", &parent))?;
        let scratch = Self { _watchdog: Watchdog::removing(folder.path())?, folder };
        scratch.write(PLUGIN_FILE, PLUGIN)?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: &[u8]) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        fs::write(&path, content).map_err(Error::file("write", &path))?;
        Ok(path)
    }

    /// Makes a non-blocking socket in the folder.
    pub fn listen(&self, name: &str) -> Result<UnixListener, Error> {
        let path = self.path().join(name);
        // An earlier run with the same folder leaves its socket behind.
        let _ = fs::remove_file(&path);
        let failed = Error::file("listen on", &path);
        let listener = UnixListener::bind(&path).map_err(&failed)?;
        listener.set_nonblocking(true).map_err(&failed)?;
        Ok(listener)
    }

    /// The value of `-chardev` that connects QEMU to the socket `name`, as the device `qperf-NAME`.
    pub fn chardev(&self, name: &str) -> String {
        format!("socket,id=qperf-{name},path={}", option_value(&self.path().join(name)))
    }

    pub fn plugin_option(&self) -> String {
        format!("file={}", option_value(&self.path().join(PLUGIN_FILE)))
    }
}

/// A path as the value of a QEMU option, where a comma is written twice.
pub fn option_value(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}
