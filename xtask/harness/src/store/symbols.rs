//! Keeps each ELF in its run's folder, so that the run can be analyzed after a rebuild. Files
//! are named by content, and runs of one build share them through hard links.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io, panic, thread};

use qperf_analyzer::internal::run::KeptElf;
use qperf_binary::{Binary, code_map};

use super::{RunFolder, Store};
use crate::error::Error;

const FOLDER: &str = "symbols";

/// The kept files, and the name of the plugin's code map.
pub fn keep_symbols(
    binary: &Binary,
    folder: &mut RunFolder,
    store: &Store,
) -> Result<(KeptElf, PathBuf), Error> {
    let stem = format!("{FOLDER}/{}", binary.fingerprint());
    let mut claim = |ending: &str| {
        let name = format!("{stem}.{ending}");
        folder.claim(&name).map(|_| PathBuf::from(name))
    };
    let (path, map) = (claim("elf")?, claim(&format!("{}.map", build_stamp()))?);
    let debug_path = binary.debug_path().map(|_| claim("debug")).transpose()?;
    let run = folder.path();
    let copy = |name, source: &Path| keep(run, name, store, |to| fs::copy(source, to).map(drop));
    // For Linux, the copy takes about as long as the map.
    thread::scope(|scope| {
        let copying = scope.spawn(|| {
            copy(&path, binary.path())?;
            debug_path.iter().zip(binary.debug_path()).try_for_each(|(to, from)| copy(to, from))
        });
        let mapped = keep(run, &map, store, |to| fs::write(to, code_map(binary).encode()));
        copying.join().unwrap_or_else(|panic| panic::resume_unwind(panic)).and(mapped)
    })?;
    Ok((KeptElf { path, debug_path }, map))
}

/// Links to another run's file of this name, or else has `make` write it.
fn keep(
    run: &Path,
    name: &Path,
    store: &Store,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Error> {
    let (path, parent) = (run.join(name), run.join(FOLDER));
    let put = || {
        fs::create_dir_all(&parent)?;
        if path.exists() || store.folders().any(|run| fs::hard_link(run.join(name), &path).is_ok())
        {
            return Ok(());
        }
        // Others link to whatever has the final name, so that must never be half a file.
        let partial = tempfile::Builder::new().prefix(".partial-").tempfile_in(&parent)?;
        make(partial.path())?;
        partial.persist(&path).map(drop).map_err(|error| error.error)
    };
    put().map_err(Error::file("write", &path))
}

/// A code map is good only for the build of qperf that made it.
fn build_stamp() -> String {
    let built =
        std::env::current_exe().and_then(fs::metadata).and_then(|program| program.modified());
    let stamp =
        built.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    format!("{}-{:x}", env!("CARGO_PKG_VERSION"), stamp.as_nanos())
}
