//! Copies each ELF into its run's folder, so that the run can be analyzed after a rebuild. Files
//! are named by content, and runs of one build share them through hard links.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{panic, thread};

use qperf_analyzer::internal::run::KeptElf;
use qperf_analyzer::internal::text::write_and_rename;
use qperf_binary::{Binary, SplitFile, code_map, split_file};
use qperf_format::Wire;
use qperf_format::recording::{Module, Role};

use super::cache::{build_stamp, remember_copy, remembered_copies};
use super::folder::aside_name;
use super::{RunFolder, Store};
use crate::error::Error;

const FOLDER: &str = "symbols";
/// A file of at least this size is also shared with runs outside `target/qperf`, through the user's cache.
const LARGE_BYTES: u64 = 1 << 20;

/// Copies the binary into the folder, and writes its code map, which has its bytes and unwind rules in
/// the form that the plugin reads. Returns the copies and the map, as paths from the folder.
pub fn store_symbols(
    module: &Module,
    binary: &Binary,
    folder: &mut RunFolder,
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
        link_or_write(&run, name, |file| {
            file.write_all(bytes)?;
            // This fails if the ELF was overwritten in place during the copy.
            binary.contents().map(drop).map_err(io::Error::other)
        })
    };
    let (code, debug) = binary.contents()?;
    // For Linux, copying takes about as long as making the map, so the two run in parallel.
    thread::scope(|scope| {
        let copying = scope.spawn(|| {
            copy(&path, code)?;
            debug_path.iter().zip(debug).try_for_each(|(name, bytes)| copy(name, bytes))
        });
        let mapped = link_or_write(&run, &map, |file| file.write_all(&code_map(binary).to_bytes()));
        copying.join().unwrap_or_else(|panic| panic::resume_unwind(panic)).and(mapped)
    })?;
    let split_path = split_file(binary).map(|split| {
        let name = SplitFile::path_beside(&path);
        // Split DWARF is not shared between runs, as an earlier run may have lacked some of its units.
        folder.write(&name.to_string_lossy(), split.bytes()).map(|()| name)
    });
    let found_as = (module.role == Role::Found).then_some(module.id.0);
    Ok((KeptElf { path, debug_path, split_path: split_path.transpose()?, found_as }, map))
}

/// Hard-links to another run's file of this name, or else has `write` make the file.
fn link_or_write(
    run: &Path,
    name: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Error> {
    let path = run.join(name);
    let put = || {
        fs::create_dir_all(run.join(FOLDER))?;
        let replaced = run.join(aside_name(&name.to_string_lossy()));
        let stored = Store::default().folders().map(|run| run.join(name));
        let mut others = [replaced].into_iter().chain(stored).chain(remembered_copies(name));
        if path.exists() || others.any(|other| fs::hard_link(other, &path).is_ok()) {
            return Ok(());
        }
        // Other runs link to whatever has the final name, so half a file must never have that name.
        write_and_rename(&path, Permissions::from_mode(0o666), write)
    };
    put().map_err(Error::file("write", &path))?;
    if path.metadata().is_ok_and(|file| file.len() >= LARGE_BYTES) {
        remember_copy(&path);
    }
    Ok(())
}
