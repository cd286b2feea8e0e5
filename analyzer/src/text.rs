//! Reads a text file as people really save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Error;

/// Without any byte order mark, and refused if it is longer than `limit` bytes.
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
