//! Tells what kind of file the user gave by its content, and converts the file to a linked ELF.

use std::path::Path;

use goblin::elf::header::{ELFMAG, ET_REL};

use super::symbol_list::SymbolList;
use super::{object, pe};
use crate::error::{Error, Flaw};
use crate::files::{Bytes, Detail, ElfFile, MAX_UNPACKED_BYTES, unpack};

/// A larger file is not read as a list of symbols. Linux's list has a tenth of this size.
const MAX_LIST_BYTES: usize = 128 << 20;

/// Whether the bytes start as an ELF, which may be compressed, or as a PE image.
pub fn is_executable(bytes: &[u8]) -> bool {
    bytes.starts_with(ELFMAG) || is_packed_elf(bytes) || is_pe(bytes)
}

/// Converts a file's `bytes` to a linked ELF. A list of symbols takes its code from `image`, the
/// file that QEMU boots.
pub fn to_elf(
    path: &Path,
    bytes: Bytes,
    image: Option<&Path>,
    detail: Detail,
) -> Result<ElfFile, Error> {
    if is_pe(&bytes) {
        return pe::convert(path, &bytes);
    }
    let unpacked = is_packed_elf(&bytes).then(|| unpack(&bytes, MAX_UNPACKED_BYTES)).flatten();
    let bytes = match unpacked {
        Some(Ok(unpacked)) => Bytes::Owned(unpacked),
        Some(Err(error)) => return Err(Error::damaged(path, &error.to_string())),
        None => bytes,
    };
    if !bytes.starts_with(ELFMAG) {
        let text = String::from_utf8_lossy(if bytes.len() > MAX_LIST_BYTES { &[] } else { &bytes });
        let list = SymbolList::parse(&text).ok_or_else(|| Error::unusable(path, Flaw::NotElf))?;
        return list.to_elf(path, image);
    }
    let file = ElfFile::parse(path, bytes)?;
    let has_code = file.code_sections().any(|section| file.stored(section).is_some());
    if file.header.e_type == ET_REL && (has_code || file.section(".debug_info").is_some()) {
        return object::link(&file, detail);
    }
    Ok(file)
}

/// Whether this is a compressed ELF. A damaged stream counts too, so that the damage is reported.
fn is_packed_elf(bytes: &[u8]) -> bool {
    unpack(bytes, ELFMAG.len() as u64).is_some_and(|start| start.map_or(true, |it| it == ELFMAG))
}

fn is_pe(bytes: &[u8]) -> bool {
    let header = || bytes.get(u32::from_le_bytes(*bytes.get(0x3c..)?.first_chunk()?) as usize..);
    bytes.starts_with(b"MZ") && header().is_some_and(|header| header.starts_with(b"PE\0\0"))
}
