//! Tells the plugin how far the workload has been typed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::run::Typing;
use qperf_format::cuts::TypingStage;

use crate::error::Error;
use crate::store::TYPING_FILE;

/// The file lasts only as long as the run.
pub struct StageFile {
    path: PathBuf,
    file: File,
    written: Option<TypingStage>,
}

impl StageFile {
    /// The plugin opens the file when the guest starts, which is after the first wait for QEMU.
    pub fn create(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(TYPING_FILE);
        // A qperf that was killed leaves its file behind.
        let _ = fs::remove_file(&path);
        let file = File::create_new(&path).map_err(Error::file("create", &path))?;
        let mut created = Self { path, file, written: None };
        created.write(TypingStage::NotBegun).map(|()| created)
    }

    /// Must be called before the keys that `typing` accounts for are pressed.
    pub fn update(&mut self, typing: &Typing) -> Result<(), Error> {
        let Some(since) = typing.echo.as_ref().map(|echo| echo.start) else { return Ok(()) };
        self.write(match typing.entered_at() {
            None => TypingStage::Begun { since },
            Some(at) => {
                TypingStage::Entered { since, at, repaint_starts: typing.repaint_starts.clone() }
            }
        })
    }

    fn write(&mut self, stage: TypingStage) -> Result<(), Error> {
        if self.written.as_ref() == Some(&stage) {
            return Ok(());
        }
        let (number, details) = self.written.insert(stage).encode();
        (self.file.write_all_at(&details, 1))
            .and_then(|()| self.file.write_all_at(&[number], 0))
            .map_err(Error::file("write", &self.path))
    }
}

impl Drop for StageFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
