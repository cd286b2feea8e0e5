//! Takes a kernel out of the wrapping that it is booted in.

use std::path::Path;

use crate::error::{Error, Flaw};
use crate::files::{Bytes, MAX_UNPACKED_BYTES, unpack};

/// The kernel's ELF if the image has that, or else its bytes as they are loaded.
pub fn unwrapped(path: &Path) -> Result<Bytes, Error> {
    let image = Bytes::open(path)?;
    let payload = payload(&image);
    match unpack(payload.unwrap_or(&image), MAX_UNPACKED_BYTES) {
        Some(kernel) => kernel.map(Bytes::Made).map_err(Error::reading(path)),
        None if payload.is_some() => Err(Error::unusable(path, Flaw::OtherPacking)),
        None => Ok(image),
    }
}

/// The packed kernel in Linux's `bzImage` for x86, or in its EFI "zboot" image.
fn payload(image: &[u8]) -> Option<&[u8]> {
    const SECTOR: usize = 512;
    let number = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    if image.get(4..8)? == b"zimg" {
        return image.get(number(8)?..)?.get(..number(12)?);
    }
    let setup_sectors = usize::from(*image.get(0x1f1)?) + 1;
    let start = setup_sectors * SECTOR + number(0x248)?;
    image.get(start..)?.get(..number(0x24c)?).filter(|_| &image[0x202..0x206] == b"HdrS")
}
