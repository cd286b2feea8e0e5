//! Compresses every document into `/archive`, and proves that it can be restored.

use alloc::format;

use crate::algorithms::checksum::{Adler32, digest};
use crate::algorithms::lz;
use crate::console::log;
use crate::fs;

/// Returns a checksum of the documents.
#[inline(never)]
pub fn archive_documents() -> u32 {
    let (mut checksum, mut original_size, mut packed_size) = (0, 0, 0);
    for path in fs::list(fs::DOCUMENTS) {
        let contents = fs::read(&path);
        let archived = format!("/archive{path}.lz");
        let expected = digest::<Adler32>(&contents);
        packed_size += pack(&archived, &contents);
        verify(&archived, expected);
        original_size += contents.len();
        checksum ^= expected;
    }
    log!("archived {original_size} bytes in {packed_size}");
    checksum
}

/// Returns the compressed size.
#[inline(never)]
fn pack(path: &str, contents: &[u8]) -> usize {
    let packed = lz::compress(contents);
    fs::write(path.into(), &packed);
    packed.len()
}

#[inline(never)]
fn verify(path: &str, expected: u32) {
    let restored = lz::decompress(&fs::read(path));
    assert!(digest::<Adler32>(&restored) == expected, "{path} is corrupt");
}
