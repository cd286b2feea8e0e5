//! Writes an ELF. Every other kind of file becomes one, so that all later steps, and a stored run,
//! know a single format.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::program_header::{PF_R, PF_X, PT_LOAD};
use goblin::elf::section_header::{
    SHF_ALLOC, SHF_EXECINSTR, SHN_ABS, SHN_LORESERVE, SHT_PROGBITS, SHT_STRTAB, SHT_SYMTAB,
};
use goblin::elf::sym::Sym;
use goblin::elf::{Header, ProgramHeader, SectionHeader};
use qperf_format::arch::{ARM, Arch};
use scroll::Pwrite;
use scroll::ctx::{SizeWith, TryIntoCtx};

use super::bytes::Bytes;
use super::elf::{EF_ARM_CODE, ET_CONVERTED, ElfFile, LOOSE_SECTION};
use crate::error::{Error, Flaw};

pub const CODE: u32 = SHF_ALLOC | SHF_EXECINSTR;

/// A section.
#[derive(Default)]
pub struct Part<'a> {
    pub name: Vec<u8>,
    pub kind: u32,
    pub flags: u32,
    pub address: u64,
    pub load_address: u64,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Part<'a> {
    pub fn new(name: impl AsRef<[u8]>, flags: u32, address: u64, bytes: Cow<'a, [u8]>) -> Self {
        let name = name.as_ref().into();
        Self { name, kind: SHT_PROGBITS, flags, address, load_address: address, bytes }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.flags & SHF_ALLOC != 0 && address.wrapping_sub(self.address) < self.bytes.len() as u64
    }
}

/// A symbol.
pub struct Label<'a> {
    pub name: Cow<'a, [u8]>,
    /// An index into the parts.
    pub part: Option<usize>,
    pub address: u64,
    pub size: u64,
    /// Its binding and type, as ELF packs them.
    pub info: u8,
}

pub struct Draft<'a> {
    pub arch: &'static Arch,
    pub kind: u16,
    pub entry: u64,
    pub parts: Vec<Part<'a>>,
    pub labels: Vec<Label<'a>>,
    pub loose: Vec<Range<u64>>,
}

impl<'a> Draft<'a> {
    pub fn new(arch: &'static Arch, kind: u16) -> Self {
        Self { arch, kind, entry: 0, parts: Vec::new(), labels: Vec::new(), loose: Vec::new() }
    }

    /// Adds a symbol to whichever part has its address.
    pub fn label(&mut self, name: Cow<'a, [u8]>, address: u64, size: u64, info: u8) {
        let part = self.parts.iter().position(|part| part.holds(address));
        self.labels.push(Label { name, part, address, size, info });
    }

    /// The ELF, which stands for the file at `path`.
    pub fn finish(self, path: &Path) -> Result<ElfFile, Error> {
        if self.parts.len() + 5 > SHN_LORESERVE as usize {
            return Err(Error::unusable(path, Flaw::TooManySections));
        }
        let bytes = self.encode().map_err(|error| Error::unusable(path, error))?;
        ElfFile::parse(path, Bytes::Made(bytes))
    }

    fn encode(mut self) -> goblin::error::Result<Vec<u8>> {
        let container = if self.arch.word == 8 { Container::Big } else { Container::Little };
        let context = Ctx::new(container, Endian::Little);
        let mut strings = vec![0];
        let mut string = |text: &[u8]| {
            strings.extend(text.iter().chain(&[0]));
            strings.len() - text.len() - 1
        };
        let symbols = self.labels.iter().map(|label| Sym {
            st_name: string(&label.name),
            st_info: label.info,
            st_other: 0,
            st_shndx: label.part.map_or(SHN_ABS as usize, |part| part + 1),
            st_value: label.address,
            st_size: label.size,
        });
        let mut table = Vec::new();
        append(&mut table, [Sym::default()].into_iter().chain(symbols), context)?;
        let loose = self.loose.iter().flat_map(|it| [it.start, it.end]).flat_map(u64::to_le_bytes);
        self.parts.extend([
            Part::new(LOOSE_SECTION, 0, 0, Vec::from_iter(loose).into()),
            Part { kind: SHT_SYMTAB, ..Part::new(".symtab", 0, 0, table.into()) },
            Part { kind: SHT_STRTAB, ..Part::new(".strtab", 0, 0, Cow::default()) },
        ]);
        let names = Vec::from_iter(self.parts.iter().map(|part| string(&part.name)));
        let last = self.parts.len();
        self.parts[last - 1].bytes = strings.into();

        let mut bytes = vec![0; Header::size(context)];
        let (mut sections, mut segments) = (vec![SectionHeader::default()], Vec::new());
        for (part, sh_name) in self.parts.iter().zip(names) {
            let (offset, size) = (bytes.len() as u64, part.bytes.len() as u64);
            bytes.extend_from_slice(&part.bytes);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            let is_table = part.kind == SHT_SYMTAB;
            sections.push(SectionHeader {
                sh_name,
                sh_type: part.kind,
                sh_flags: part.flags.into(),
                sh_addr: part.address,
                sh_offset: offset,
                sh_size: size,
                sh_link: if is_table { last as u32 } else { 0 },
                sh_entsize: if is_table { Sym::size(container) as u64 } else { 0 },
                ..SectionHeader::default()
            });
            if self.kind == ET_CONVERTED && part.flags & CODE == CODE {
                segments.push(ProgramHeader {
                    p_type: PT_LOAD,
                    p_flags: PF_R | PF_X,
                    p_offset: offset,
                    p_vaddr: part.address,
                    p_paddr: part.load_address,
                    p_filesz: size,
                    p_memsz: size,
                    p_align: 1,
                });
            }
        }
        let header = Header {
            e_type: self.kind,
            e_machine: self.arch.elf_machine,
            e_entry: self.entry,
            e_flags: if *self.arch == ARM { EF_ARM_CODE } else { 0 },
            e_phnum: segments.len() as u16,
            e_shnum: sections.len() as u16,
            e_shstrndx: last as u16,
            e_phoff: append(&mut bytes, segments, context)?,
            e_shoff: append(&mut bytes, sections, context)?,
            ..Header::new(context)
        };
        bytes.pwrite_with(header, 0, Endian::Little)?;
        Ok(bytes)
    }
}

/// Writes a table at the end, and gives its offset.
fn append<T: SizeWith<Ctx> + TryIntoCtx<Ctx, Error = goblin::error::Error>>(
    bytes: &mut Vec<u8>,
    table: impl IntoIterator<Item = T>,
    context: Ctx,
) -> goblin::error::Result<u64> {
    let start = bytes.len() as u64;
    for line in table {
        let at = bytes.len();
        bytes.resize(at + T::size_with(&context), 0);
        bytes.pwrite_with(line, at, context)?;
    }
    Ok(start)
}
