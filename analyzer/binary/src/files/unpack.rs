//! Decompresses gzip, xz and zstd, which kernels use for their images and modules.

use std::io::{self, Read};

use ruzstd::decoding::StreamingDecoder;

/// No file that a guest runs is larger than this when decompressed.
pub const MAX_UNPACKED_BYTES: u64 = 2 << 30;
pub const PACKED_EXTENSIONS: [&str; 3] = ["gz", "xz", "zst"];

const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

/// Decompresses up to `limit` bytes, or returns `None` if the input is not compressed. What follows
/// the compressed stream is ignored, as Linux appends the uncompressed size there.
pub fn unpack(packed: &[u8], limit: u64) -> Option<io::Result<Vec<u8>>> {
    let mut bytes = Vec::new();
    let mut read = |decoder: &mut dyn Read| decoder.take(limit).read_to_end(&mut bytes).map(drop);
    let result = match packed {
        [0x1f, 0x8b, ..] => read(&mut flate2::read::GzDecoder::new(packed)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            read(&mut lzma_rust2::XzReader::new(packed, false))
        }
        _ if packed.starts_with(ZSTD) => zstd_frames(packed, limit, &mut bytes),
        _ => return None,
    };
    Some(result.map(|()| bytes))
}

/// Decompresses all consecutive zstd frames, since a linker may write one for each of its threads.
fn zstd_frames(mut packed: &[u8], limit: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    while packed.starts_with(ZSTD) && (bytes.len() as u64) < limit {
        let frame = StreamingDecoder::new(&mut packed);
        frame.map_err(io::Error::other)?.take(limit - bytes.len() as u64).read_to_end(bytes)?;
    }
    Ok(())
}
