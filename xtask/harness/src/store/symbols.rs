//! Keeps each ELF in its run's folder, so that the run can be analyzed after a rebuild. Files
//! are named by content, and runs of one build share them through hard links.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io, panic, thread};

use qperf_analyzer::internal::run::KeptElf;
use qperf_binary::{Binary, SplitFile, code_map, split_file};
use qperf_format::Wire;

use super::cache::{build_stamp, remember_copy, remembered_copies};
use super::folder::aside_name;
use super::{RunFolder, Store};
use crate::error::Error;

const FOLDER: &str = "symbols";
/// A smaller file is not worth sharing beyond the store.
const LARGE_BYTES: u64 = 1 << 20;

/// Copies the binary into the folder, and writes its code map, from which the plugin gets its unwind
/// rules. Gives the names of the copies and of the map.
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
    let run = folder.path().to_owned();
    // The copy is made from the bytes in memory, as a build may have replaced the file since.
    let copy = |name: &Path, bytes: &[u8]| {
        keep(&run, name, store, |to| {
            fs::write(to, bytes)?;
            binary.contents().map(drop).map_err(io::Error::other)
        })
    };
    let (code, debug) = binary.contents()?;
    // For Linux, the copy takes about as long as the map.
    thread::scope(|scope| {
        let copying = scope.spawn(|| {
            copy(&path, code)?;
            debug_path.iter().zip(debug).try_for_each(|(name, bytes)| copy(name, bytes))
        });
        let mapped = keep(&run, &map, store, |to| fs::write(to, code_map(binary).to_bytes()));
        copying.join().unwrap_or_else(|panic| panic::resume_unwind(panic)).and(mapped)
    })?;
    let split_path = split_file(binary).map(|split| {
        let name = SplitFile::path_beside(&path);
        // Split DWARF is not shared between runs, as an earlier run may have lacked some of its units.
        folder.write(&name.to_string_lossy(), split.bytes()).map(|()| name)
    });
    Ok((KeptElf { path, debug_path, split_path: split_path.transpose()?, found_as: None }, map))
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
        let replaced = run.join(aside_name(&name.to_string_lossy()));
        let stored = store.folders().map(|run| run.join(name));
        let mut others = [replaced].into_iter().chain(stored).chain(remembered_copies(name));
        if path.exists() || others.any(|other| fs::hard_link(other, &path).is_ok()) {
            return Ok(());
        }
        // Other runs link to whatever has the final name, so half a file must never have that name.
        let mut builder = tempfile::Builder::new();
        builder.prefix(".partial-").permissions(fs::Permissions::from_mode(0o666));
        let partial = builder.tempfile_in(&parent)?;
        make(partial.path())?;
        partial.persist(&path).map(drop).map_err(|error| error.error)
    };
    put().map_err(Error::file("write", &path))?;
    if path.metadata().is_ok_and(|file| file.len() >= LARGE_BYTES) {
        remember_copy(&path);
    }
    Ok(())
}
