//! Reads one ELF file's headers, sections, symbols and relocations.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use goblin::container::Ctx;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};
use goblin::elf::note::{NT_GNU_BUILD_ID, NoteDataIterator};
use goblin::elf::reloc::{Reloc, RelocSection};
use goblin::elf::section_header::{
    SHF_COMPRESSED, SHF_EXECINSTR, SHT_DYNSYM, SHT_NOBITS, SHT_NOTE, SHT_REL, SHT_RELA, SHT_SYMTAB,
};
use goblin::elf::sym::{Sym, Symtab};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, header, program_header};
use itertools::Itertools;
use qperf_format::arch::{self, Arch, ArchId};

use super::attributes::is_for_arm_code;
use super::bytes::Bytes;
use super::unpack::unpack;
use crate::error::{Error, Flaw};

/// The `e_type` of the ELFs that qperf builds, from the OS-specific range: an object file whose
/// sections qperf gave addresses, and an image that qperf converted from another format.
pub const ET_LAID_OUT: u16 = 0xfe00;
pub const ET_CONVERTED: u16 = 0xfe01;
/// The `e_type` of an ELF that qperf builds of one overlay.
pub const ET_OVERLAY: u16 = 0xfe02;
/// In a file that qperf writes for 32-bit Arm, this flag means the A or R profile, and not M.
pub const EF_ARM_CODE: u32 = 1;
/// In a file that qperf writes, this section lists the ranges of code that a loader may change.
pub const PATCHABLE_SECTION: &str = ".qperf.loose";

/// A section that claims to unpack to more than this is damaged, as DWARF's offsets have 32 bits.
const MAX_SECTION_BYTES: u64 = 4 << 30;

pub struct ElfFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    pub arch: &'static Arch,
    pub header: Header,
    pub context: Ctx,
    /// Only the `PT_LOAD` segments.
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
    /// The indexes of the sections of code that share their addresses with others. They are not
    /// marked as code in `sections`, since an address alone does not tell them apart.
    pub overlays: Vec<usize>,
}

impl ElfFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::parse(path, Bytes::open(path)?)
    }

    pub fn parse(path: &Path, bytes: Bytes) -> Result<Self, Error> {
        if !bytes.starts_with(header::ELFMAG) {
            return Err(Error::unusable(path, Flaw::NotElf));
        }
        let damaged = |error: goblin::error::Error| Error::unusable(path, error);
        let header = Elf::parse_header(&bytes).map_err(damaged)?;
        let container = header.container().map_err(damaged)?;
        let context = Ctx::new(container, header.endianness().map_err(damaged)?);
        let word = if container.is_big() { 8 } else { 4 };
        let is_for = |arch: &&Arch| machine_of(arch) == header.e_machine && arch.word == word;
        let (Some(arch), true) = (arch::ALL.into_iter().find(is_for), context.is_little_endian())
        else {
            let machine = header::machine_to_str(header.e_machine);
            return Err(Error::unusable(path, Flaw::OtherArchitecture { bits: 8 * word, machine }));
        };
        let (at, count) = (header.e_phoff as usize, header.e_phnum.into());
        let mut segments = ProgramHeader::parse(&bytes, at, count, context).map_err(damaged)?;
        segments.retain(|segment| segment.p_type == program_header::PT_LOAD);
        let (at, count) = (header.e_shoff as usize, header.e_shnum.into());
        let mut sections = SectionHeader::parse(&bytes, at, count, context).map_err(damaged)?;
        let overlays =
            if header.e_type == header::ET_EXEC { overlapping(&sections) } else { Vec::new() };
        overlays.iter().for_each(|&index| sections[index].sh_flags &= !u64::from(SHF_EXECINSTR));
        let mut file =
            Self { path: path.into(), bytes, arch, header, context, segments, sections, overlays };
        // The header does not tell the profiles of 32-bit Arm apart.
        if header.e_machine == header::EM_ARM {
            file.arch = if file.has_arm_code() { &arch::ARM } else { &arch::CORTEX_M };
        }
        if file.arch.id == ArchId::I386 && file.has_x86_64_code() {
            file.arch = &arch::X86_64;
        }
        Ok(file)
    }

    /// Whether a file for i386 wraps 64-bit code, as one for a Multiboot loader may. Such code has a
    /// REX prefix before many of its moves, where i386 code would seldom have a `dec`.
    fn has_x86_64_code(&self) -> bool {
        let code = || self.code_sections().filter_map(|section| self.stored(section));
        let is_wide =
            |pair: &&[u8]| matches!(pair, [0x48 | 0x49 | 0x4c | 0x4d, 0x83 | 0x89 | 0x8b | 0x8d]);
        let wide = code().flat_map(|it| it.windows(2)).filter(is_wide).count();
        wide >= 8 && 100 * wide > code().flatten().filter(|&&byte| byte != 0).count()
    }

    /// Whether a file for 32-bit Arm is for the A or R profile, and not for Cortex-M.
    fn has_arm_code(&self) -> bool {
        if matches!(self.header.e_type, ET_LAID_OUT | ET_CONVERTED | ET_OVERLAY) {
            return self.header.e_flags & EF_ARM_CODE != 0;
        }
        // Without attributes, a `$a` mapping symbol shows that there is Arm code.
        let is_marked = || self.symbols().iter().any(|(name, _)| name.starts_with(b"$a"));
        self.content(".ARM.attributes").map_or_else(is_marked, |(_, it)| is_for_arm_code(&it))
    }

    fn range(&self, offset: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
    }

    pub fn segment(&self, segment: &ProgramHeader) -> Option<&[u8]> {
        self.range(segment.p_offset, segment.p_filesz)
    }

    /// A section's bytes, which may be compressed, or `None` if the file lacks them.
    pub fn stored(&self, section: &SectionHeader) -> Option<&[u8]> {
        (section.sh_type != SHT_NOBITS).then(|| self.range(section.sh_offset, section.sh_size))?
    }

    /// The string at `offset` in the string table with this section index.
    fn string(&self, table: usize, offset: usize) -> Option<&[u8]> {
        self.stored(self.sections.get(table)?)?.get(offset..)?.split(|&byte| byte == 0).next()
    }

    pub fn name_of(&self, section: &SectionHeader) -> &[u8] {
        self.string(self.header.e_shstrndx.into(), section.sh_name).unwrap_or_default()
    }

    pub fn section(&self, name: &str) -> Option<&SectionHeader> {
        self.sections.iter().find(|section| self.name_of(section) == name.as_bytes())
    }

    /// The bytes that are loaded at these addresses, if one section has them all.
    pub fn loaded(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.sections.iter().filter(|section| section.is_alloc()).find_map(|section| {
            let start = usize::try_from(address.checked_sub(section.sh_addr)?).ok()?;
            self.stored(section)?.get(start..)?.get(..usize::try_from(length).ok()?)
        })
    }

    /// Translates a linked address (VMA) into its load address (LMA).
    pub fn load_address_of(&self, address: u64) -> u64 {
        let segment =
            self.segments.iter().find(|it| address.wrapping_sub(it.p_vaddr) < it.p_filesz);
        address.wrapping_add(segment.map_or(0, |it| it.p_paddr.wrapping_sub(it.p_vaddr)))
    }

    /// The entries of the full symbol table, or else of the dynamic one, with their names.
    pub fn symbols(&self) -> Vec<(&[u8], Sym)> {
        let table = |kind| self.sections.iter().find(|section| section.sh_type == kind);
        self.symbols_in(table(SHT_SYMTAB).or_else(|| table(SHT_DYNSYM)))
    }

    /// Every entry of a symbol table, with its name.
    pub fn symbols_in(&self, table: Option<&SectionHeader>) -> Vec<(&[u8], Sym)> {
        let Some(table) = table else { return Vec::new() };
        let count = table.sh_size as usize / Sym::size(self.context.container);
        let symbols = Symtab::parse(&self.bytes, table.sh_offset as usize, count, self.context);
        let name = |it: &Sym| self.string(table.sh_link as usize, it.st_name).unwrap_or_default();
        symbols.unwrap_or_default().iter().map(|it| (name(&it), it)).collect()
    }

    /// The entries of a relocation section. Any other kind of section gives an empty list.
    pub fn relocations(&self, section: &SectionHeader) -> Vec<Reloc> {
        let (at, size) = (section.sh_offset as usize, section.sh_size as usize);
        let parse = || {
            RelocSection::parse(&self.bytes, at, size, section.sh_type == SHT_RELA, self.context)
        };
        lists_relocations(section).then(parse).and_then(Result::ok).unwrap_or_default().to_vec()
    }

    pub fn code_sections(&self) -> impl Iterator<Item = &SectionHeader> {
        self.sections.iter().filter(|section| holds_code(section))
    }

    /// A section's address and its content, decompressed.
    pub fn content(&self, name: &str) -> Option<(u64, Cow<'_, [u8]>)> {
        let section = self.section(name)?;
        Some((section.sh_addr, self.content_of(section)?))
    }

    pub fn content_of(&self, section: &SectionHeader) -> Option<Cow<'_, [u8]>> {
        let stored = self.stored(section)?;
        if section.sh_flags & u64::from(SHF_COMPRESSED) == 0 {
            return Some(stored.into());
        }
        let header = CompressionHeader::parse(stored, 0, self.context).ok()?;
        let packed = stored.get(CompressionHeader::size(self.context)..)?;
        match header.ch_type {
            _ if header.ch_size > MAX_SECTION_BYTES => None,
            ELFCOMPRESS_ZLIB => {
                let mut content = Vec::new();
                let decoder = flate2::read::ZlibDecoder::new(packed);
                decoder.take(header.ch_size).read_to_end(&mut content).ok()?;
                Some(content.into())
            }
            ELFCOMPRESS_ZSTD => Some(unpack(packed, header.ch_size)?.ok()?.into()),
            _ => None,
        }
    }

    /// The linker's build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        let sections = self.sections.iter().filter(|section| section.sh_type == SHT_NOTE);
        let mut notes = sections.filter_map(|section| self.stored(section)).flat_map(|data| {
            let notes =
                NoteDataIterator { data, size: data.len(), offset: 0, ctx: (4, self.context) };
            notes.map_while(Result::ok)
        });
        let id = notes.find(|note| note.n_type == NT_GNU_BUILD_ID && note.name == "GNU")?.desc;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// The indexes of the sections of code that overlap another, in the order of the file.
fn overlapping(sections: &[SectionHeader]) -> Vec<usize> {
    let code = sections.iter().enumerate().filter(|(_, it)| holds_code(it));
    let (mut found, mut furthest) = (Vec::new(), None);
    for (index, section) in code.sorted_by_key(|(_, it)| it.sh_addr) {
        if let Some((_, other)) = furthest.filter(|&(end, _)| section.sh_addr < end) {
            found.extend([other, index]);
        }
        furthest = furthest.max(Some((section.sh_addr.saturating_add(section.sh_size), index)));
    }
    found.into_iter().sorted().dedup().collect()
}

/// The `e_machine` of an architecture's files.
pub fn machine_of(arch: &Arch) -> u16 {
    match arch.id {
        ArchId::Riscv64 | ArchId::Riscv32 => header::EM_RISCV,
        ArchId::Aarch64 => header::EM_AARCH64,
        ArchId::X86_64 => header::EM_X86_64,
        ArchId::I386 => header::EM_386,
        ArchId::Loongarch64 => header::EM_LOONGARCH,
        ArchId::CortexM | ArchId::Arm => header::EM_ARM,
    }
}

pub fn lists_relocations(section: &SectionHeader) -> bool {
    matches!(section.sh_type, SHT_REL | SHT_RELA)
}

pub fn holds_code(section: &SectionHeader) -> bool {
    section.is_executable() && section.is_alloc() && section.sh_size > 0
}
