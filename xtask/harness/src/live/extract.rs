//! Makes a run folder from one start and stop of a guest that keeps running.

use std::fs;
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use qperf_analyzer::Profile;
use qperf_analyzer::internal::reports::{PAGE_FILE, terminal_summary};
use qperf_analyzer::internal::run::{CONSOLE_FILE, KeptElf, RECORDING_FILE, RUN_FILE, Run};

use super::channel::Reply;
use crate::error::Error;
use crate::job::secrets::Masker;
use crate::record::{Recorded, mask_logs};
use crate::store::{QEMU_LOG, RunFolder, excerpt};

/// Makes a run in `target` from these `bytes` of the session, which is the recording of the guest's whole
/// life. `run` describes the new run, but `run.folder` must still be the session's folder.
pub fn extract(
    mut run: Run,
    bytes: Range<u64>,
    target: PathBuf,
    masker: &Masker,
) -> Result<Recorded, Error> {
    let session = std::mem::replace(&mut run.folder, target);
    let mut folder = RunFolder::lock(&run.folder)?;
    folder.remove(|_| true)?;
    for name in run.elfs.iter().flat_map(KeptElf::paths) {
        let (from, to) = (session.join(name), folder.claim(&name.to_string_lossy())?);
        let share = || {
            fs::create_dir_all(to.parent().unwrap_or(&to))?;
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))
        };
        share().map_err(Error::file("write", &to))?;
    }
    // Samples store offsets from the start of the console's log, so the whole log is copied.
    for name in [CONSOLE_FILE, QEMU_LOG].into_iter().filter(|name| session.join(name).exists()) {
        let to = folder.claim(name)?;
        fs::copy(session.join(name), &to).map_err(Error::file("write", &to))?;
    }
    mask_logs(masker, &run.folder, &run.window)?;
    excerpt::write(&session.join(RECORDING_FILE), bytes, |_| true, &folder.claim(RECORDING_FILE)?)?;
    folder.claim(RUN_FILE)?;
    run.record_time();
    run.save()?;
    Ok(Recorded { folder, run, last_lines: Vec::new() })
}

/// The reply that shows a finished run. Its path is absolute, as the caller may be in another folder.
pub fn describe(folder: &Path, profile: &Profile) -> Reply {
    let page = folder.join(PAGE_FILE);
    Reply::Run {
        page: path::absolute(&page).unwrap_or(page),
        summary: terminal_summary(profile),
        warnings: profile.warnings().into(),
    }
}
