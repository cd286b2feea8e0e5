//! One ELF file's headers and sections.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use goblin::container::Ctx;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use goblin::elf::section_header::{SHF_ALLOC, SHF_COMPRESSED, SHT_NOBITS};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, header, program_header};
use memmap2::Mmap;
use qperf_format::arch::Arch;

use crate::error::{Error, Flaw};

const ELFCOMPRESS_ZSTD: u32 = 2;
/// A section that claims to unpack to more than this is damaged, as DWARF's offsets have 32 bits.
const MAX_SECTION_BYTES: u64 = 4 << 30;

pub struct ElfFile {
    pub path: PathBuf,
    pub bytes: Mmap,
    pub arch: &'static Arch,
    pub header: Header,
    pub context: Ctx,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
}

impl ElfFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::reading(path))?;
        if !file.metadata().map_err(Error::reading(path))?.is_file() {
            return Err(Error::unusable(path, Flaw::NotAFile));
        }
        #[allow(unsafe_code)]
        // SAFETY: only a write to the file meanwhile could break this. Linkers replace their
        // output, and a run's own copies are never written again.
        let bytes = unsafe { Mmap::map(&file) }.map_err(Error::reading(path))?;
        if !bytes.starts_with(header::ELFMAG) {
            return Err(Error::unusable(path, Flaw::NotElf));
        }
        let damaged = |error: goblin::error::Error| Error::unusable(path, error);
        let header = Elf::parse_header(&bytes).map_err(damaged)?;
        let container = header.container().map_err(damaged)?;
        let context = Ctx::new(container, header.endianness().map_err(damaged)?);
        let word = if container.is_big() { 8 } else { 4 };
        let arch = Arch::of_elf(header.e_machine, word).filter(|_| context.is_little_endian());
        let arch = arch.ok_or_else(|| {
            let machine = header::machine_to_str(header.e_machine);
            Error::unusable(path, Flaw::OtherArchitecture { bits: 8 * word, machine })
        })?;
        if header.e_type == header::ET_REL {
            return Err(Error::unusable(path, Flaw::Unlinked));
        }
        let (at, count) = (header.e_phoff as usize, header.e_phnum.into());
        let mut segments = ProgramHeader::parse(&bytes, at, count, context).map_err(damaged)?;
        segments.retain(|segment| segment.p_type == program_header::PT_LOAD);
        let (at, count) = (header.e_shoff as usize, header.e_shnum.into());
        let sections = SectionHeader::parse(&bytes, at, count, context).map_err(damaged)?;
        Ok(Self { path: path.into(), bytes, arch, header, context, segments, sections })
    }

    pub fn range(&self, offset: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
    }

    /// A section's bytes, which may be compressed, or `None` if the file does not hold them.
    pub fn stored(&self, section: &SectionHeader) -> Option<&[u8]> {
        self.range(section.sh_offset, section.sh_size).filter(|_| section.sh_type != SHT_NOBITS)
    }

    /// The string at `offset` in the string table with this section index.
    pub fn string(&self, table: usize, offset: usize) -> Option<&[u8]> {
        self.stored(self.sections.get(table)?)?.get(offset..)?.split(|&byte| byte == 0).next()
    }

    pub fn section(&self, name: &str) -> Option<&SectionHeader> {
        let names = self.header.e_shstrndx.into();
        self.sections
            .iter()
            .find(|section| self.string(names, section.sh_name) == Some(name.as_bytes()))
    }

    pub fn code_sections(&self) -> impl Iterator<Item = &SectionHeader> {
        self.sections.iter().filter(|section| holds_code(section))
    }

    /// A section's address and its content, decompressed.
    pub fn content(&self, name: &str) -> Option<(u64, Cow<'_, [u8]>)> {
        let section = self.section(name)?;
        let stored = self.stored(section)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Some((section.sh_addr, stored.into()));
        }
        let header = CompressionHeader::parse(stored, 0, self.context).ok()?;
        let packed = stored.get(CompressionHeader::size(self.context)..);
        let packed = packed.filter(|_| header.ch_size <= MAX_SECTION_BYTES)?;
        let decoder: Box<dyn Read> = match header.ch_type {
            ELFCOMPRESS_ZLIB => Box::new(flate2::read::ZlibDecoder::new(packed)),
            ELFCOMPRESS_ZSTD => Box::new(ruzstd::decoding::StreamingDecoder::new(packed).ok()?),
            _ => return None,
        };
        let mut content = Vec::new();
        decoder.take(header.ch_size).read_to_end(&mut content).ok()?;
        Some((section.sh_addr, content.into()))
    }

    /// The linker's build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        const GNU_BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";
        let notes =
            self.sections.iter().filter(|s| s.sh_type == goblin::elf::section_header::SHT_NOTE);
        notes.filter_map(|section| self.stored(section)).find_map(|mut notes| {
            loop {
                let size = |at| Some(u32::from_le_bytes(*notes.get(at..)?.first_chunk()?) as usize);
                let (start, length) = (12 + size(0)?.next_multiple_of(4), size(4)?);
                if notes.get(8..start) == Some(GNU_BUILD_ID) {
                    let id = notes.get(start..start + length)?;
                    return Some(id.iter().map(|byte| format!("{byte:02x}")).collect());
                }
                notes = notes.get(start + length.next_multiple_of(4)..)?;
            }
        })
    }
}

pub fn holds_code(section: &SectionHeader) -> bool {
    section.is_executable() && section.sh_flags & u64::from(SHF_ALLOC) != 0 && section.sh_size > 0
}
