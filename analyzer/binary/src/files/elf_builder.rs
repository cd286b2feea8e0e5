//! Builds an ELF in memory. Every other kind of file is converted to an ELF, so that all later
//! steps, and the copies stored with a run, need only one format.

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
use qperf_format::arch::{Arch, ArchId};
use scroll::Pwrite;
use scroll::ctx::{SizeWith, TryIntoCtx};

use super::bytes::Bytes;
use super::elf::{EF_ARM_CODE, ET_CONVERTED, ElfFile, PATCHABLE_SECTION, machine_of};
use crate::error::{Error, Flaw};

/// The flags of a section of code.
pub const CODE: u32 = SHF_ALLOC | SHF_EXECINSTR;

pub struct NewSection<'a> {
    pub name: Vec<u8>,
    pub kind: u32,
    pub flags: u32,
    pub address: u64,
    pub load_address: u64,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> NewSection<'a> {
    pub fn new(name: impl AsRef<[u8]>, flags: u32, address: u64, bytes: Cow<'a, [u8]>) -> Self {
        let name = name.as_ref().into();
        Self { name, kind: SHT_PROGBITS, flags, address, load_address: address, bytes }
    }

    pub fn is_code(&self) -> bool {
        self.flags & CODE == CODE
    }
}

pub struct ElfBuilder<'a> {
    pub arch: &'static Arch,
    pub kind: u16,
    pub entry: u64,
    pub sections: Vec<NewSection<'a>>,
    /// Each symbol with its name. The index of a section in `st_shndx` counts from one.
    pub symbols: Vec<(Vec<u8>, Sym)>,
    /// The addresses of the code that a loader may change.
    pub patchable: Vec<Range<u64>>,
}

impl<'a> ElfBuilder<'a> {
    pub fn new(arch: &'static Arch, kind: u16) -> Self {
        Self {
            arch,
            kind,
            entry: 0,
            sections: Vec::new(),
            symbols: Vec::new(),
            patchable: Vec::new(),
        }
    }

    /// Adds a symbol to whichever section has its address. `st_info` has its binding and type.
    pub fn add_symbol(&mut self, name: &[u8], st_value: u64, st_size: u64, st_info: u8) {
        let section = self.sections.iter().position(|it| {
            it.flags & SHF_ALLOC != 0 && st_value.wrapping_sub(it.address) < it.bytes.len() as u64
        });
        let st_shndx = section.map_or(SHN_ABS as usize, |index| index + 1);
        let symbol = Sym { st_info, st_shndx, st_value, st_size, ..Sym::default() };
        self.symbols.push((name.into(), symbol));
    }

    /// Builds the ELF. Messages and reports name it by `path`, the file that it was made from.
    pub fn finish(self, path: &Path) -> Result<ElfFile, Error> {
        // `encode` adds four sections, and all indexes must stay below the reserved ones.
        if self.sections.len() + 5 > SHN_LORESERVE as usize {
            return Err(Error::unusable(path, Flaw::TooManySections));
        }
        let bytes = self.encode().map_err(|error| Error::unusable(path, error))?;
        ElfFile::parse(path, Bytes::Owned(bytes))
    }

    fn encode(mut self) -> goblin::error::Result<Vec<u8>> {
        let container = if self.arch.word == 8 { Container::Big } else { Container::Little };
        let context = Ctx::new(container, Endian::Little);
        let mut strings = vec![0];
        let mut string = |text: &[u8]| {
            strings.extend(text.iter().chain(&[0]));
            strings.len() - text.len() - 1
        };
        let symbols = self.symbols.iter().map(|(name, it)| Sym { st_name: string(name), ..*it });
        let mut table = Vec::new();
        append(&mut table, [Sym::default()].into_iter().chain(symbols), context)?;
        let patchable =
            self.patchable.iter().flat_map(|it| [it.start, it.end]).flat_map(u64::to_le_bytes);
        self.sections.extend([
            NewSection::new(PATCHABLE_SECTION, 0, 0, Vec::from_iter(patchable).into()),
            NewSection { kind: SHT_SYMTAB, ..NewSection::new(".symtab", 0, 0, table.into()) },
            NewSection { kind: SHT_STRTAB, ..NewSection::new(".strtab", 0, 0, Cow::default()) },
        ]);
        let names = Vec::from_iter(self.sections.iter().map(|section| string(&section.name)));
        let last = self.sections.len();
        self.sections[last - 1].bytes = strings.into();

        let mut bytes = vec![0; Header::size(context)];
        let (mut headers, mut segments) = (vec![SectionHeader::default()], Vec::new());
        for (section, sh_name) in self.sections.iter().zip(names) {
            let (offset, size) = (bytes.len() as u64, section.bytes.len() as u64);
            bytes.extend_from_slice(&section.bytes);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            let is_table = section.kind == SHT_SYMTAB;
            headers.push(SectionHeader {
                sh_name,
                sh_type: section.kind,
                sh_flags: section.flags.into(),
                sh_addr: section.address,
                sh_offset: offset,
                sh_size: size,
                sh_link: if is_table { last as u32 } else { 0 },
                sh_entsize: if is_table { Sym::size(container) as u64 } else { 0 },
                ..SectionHeader::default()
            });
            if self.kind == ET_CONVERTED && section.is_code() {
                segments.push(ProgramHeader {
                    p_type: PT_LOAD,
                    p_flags: PF_R | PF_X,
                    p_offset: offset,
                    p_vaddr: section.address,
                    p_paddr: section.load_address,
                    p_filesz: size,
                    p_memsz: size,
                    p_align: 1,
                });
            }
        }
        let header = Header {
            e_type: self.kind,
            e_machine: machine_of(self.arch),
            e_entry: self.entry,
            e_flags: if self.arch.id == ArchId::Arm { EF_ARM_CODE } else { 0 },
            e_phnum: segments.len() as u16,
            e_shnum: headers.len() as u16,
            e_shstrndx: last as u16,
            e_phoff: append(&mut bytes, segments, context)?,
            e_shoff: append(&mut bytes, headers, context)?,
            ..Header::new(context)
        };
        bytes.pwrite_with(header, 0, Endian::Little)?;
        Ok(bytes)
    }
}

/// Appends a table to the file, and returns the table's offset.
fn append<T: SizeWith<Ctx> + TryIntoCtx<Ctx, Error = goblin::error::Error>>(
    bytes: &mut Vec<u8>,
    table: impl IntoIterator<Item = T>,
    context: Ctx,
) -> goblin::error::Result<u64> {
    let start = bytes.len() as u64;
    for entry in table {
        let at = bytes.len();
        bytes.resize(at + T::size_with(&context), 0);
        bytes.pwrite_with(entry, at, context)?;
    }
    Ok(start)
}
