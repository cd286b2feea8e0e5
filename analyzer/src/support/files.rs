//! Reads and writes whole files, and encodes their content as JSON or gzip.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::error::Error;

/// Reads a text file in UTF-8, or in UTF-16 with a byte order mark. A file that is longer than
/// `limit` bytes is refused.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    let too_long = || {
        Error::stored(path, format!("it is over the limit of {} MiB for such a file", limit >> 20))
    };
    let file = File::open(path).map_err(Error::reading(path))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_long());
    }
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::reading(path))? as u64 > limit {
        return Err(too_long());
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    Ok(match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    })
}

/// Replaces a file so that a reader sees the old file or the new one, never a part.
pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let write = || {
        // A device, a pipe or a link must be written through, not replaced.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, content);
        }
        write_and_rename(path, Permissions::from_mode(0o666), |file| {
            file.write_all(content.as_ref())
        })
    };
    write().map_err(|reason| Error::Write { path: path.into(), reason })
}

/// Has `write` fill a temporary file, which replaces `path` only if `write` succeeds.
pub fn write_and_rename(
    path: &Path,
    permissions: Permissions,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".qperf-").permissions(permissions);
    let mut partial = builder.tempfile_in(path.parent().unwrap_or(path))?;
    write(partial.as_file_mut())?;
    partial.persist(path).map(drop).map_err(|error| error.error)
}

/// Indented JSON with a final newline.
pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data with text keys") + "\n"
}

pub fn gzip(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("written to memory")
}
