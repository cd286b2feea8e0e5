//! Extracts a kernel from the image that QEMU boots, which may be compressed or a Linux `bzImage`.

use std::path::Path;

use crate::error::{Error, Flaw};
use crate::files::{Bytes, MAX_UNPACKED_BYTES, unpack};

/// The kernel's ELF if the image contains one, or else the kernel's bytes as they are loaded.
pub fn unwrapped(path: &Path) -> Result<Bytes, Error> {
    let image = Bytes::open(path)?;
    let payload = payload(&image);
    match unpack(payload.unwrap_or(&image), MAX_UNPACKED_BYTES) {
        Some(kernel) => kernel.map(Bytes::Owned).map_err(Error::reading(path)),
        None if payload.is_some() => Err(Error::unusable(path, Flaw::OtherCompression)),
        None => Ok(image),
    }
}

/// The compressed kernel in Linux's `bzImage` for x86, or in its EFI "zboot" image.
fn payload(image: &[u8]) -> Option<&[u8]> {
    const SECTOR: usize = 512;
    let number = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    if image.get(4..8)? == b"zimg" {
        return image.get(number(8)?..)?.get(..number(12)?);
    }
    if image.get(0x202..0x206)? != b"HdrS" {
        return None;
    }
    // These are `setup_sects`, `payload_offset` and `payload_length` of the x86 boot protocol.
    let start = (usize::from(image[0x1f1]) + 1) * SECTOR + number(0x248)?;
    image.get(start..)?.get(..number(0x24c)?)
}
