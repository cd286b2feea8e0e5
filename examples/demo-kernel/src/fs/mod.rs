//! A file system in RAM: a sorted map from paths to files of checksummed blocks.

pub mod corpus;
mod file;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::algorithms::checksum::{Adler32, Checksum};
use crate::console::log;
use crate::lock::Lock;
use file::File;

pub const DOCUMENTS: &str = "/documents/";
const DOCUMENT_COUNT: usize = 48;
const DOCUMENT_SIZE: usize = 24 * 1024;

/// Files never change once written, so a reader holds the lock only to take a reference.
static FILES: Lock<BTreeMap<String, Arc<File>>> = Lock::new(BTreeMap::new());

#[inline(never)]
pub fn mount() {
    let mut author = corpus::Author::new();
    for number in 0..DOCUMENT_COUNT {
        let text = author.write_document(DOCUMENT_SIZE);
        write(format!("{DOCUMENTS}{number:03}.txt"), &text);
    }
    log!("mounted a RAM file system with {DOCUMENT_COUNT} documents");
}

#[inline(never)]
pub fn write(path: String, contents: &[u8]) {
    let file = Arc::new(File::new(contents));
    FILES.with(|files| files.insert(path, file));
}

#[inline(never)]
pub fn read(path: &str) -> Vec<u8> {
    let file = FILES.with(|files| files.get(path).cloned());
    file.unwrap_or_else(|| panic!("{path}: no such file")).read()
}

pub fn list(directory: &str) -> Vec<String> {
    FILES.with(|files| {
        let paths = files.keys().filter(|path| path.starts_with(directory));
        paths.cloned().collect()
    })
}

/// Checks and frees every file, and returns a checksum of them all.
#[inline(never)]
pub fn unmount() -> u32 {
    let files = FILES.with(core::mem::take);
    check_blocks(&files);
    let checksum = sync(&files);
    log!("checked and unmounted {} files", files.len());
    checksum
}

#[inline(never)]
fn check_blocks(files: &BTreeMap<String, Arc<File>>) {
    for (path, file) in files {
        assert!(file.is_intact(), "{path} is corrupt");
    }
}

/// There is no disk, so the image that would be written to one is only checksummed.
#[inline(never)]
fn sync(files: &BTreeMap<String, Arc<File>>) -> u32 {
    let mut image = Adler32::INITIAL;
    for (path, file) in files {
        image.add(path.as_bytes());
        image.add(&file.read());
    }
    image.finish()
}
