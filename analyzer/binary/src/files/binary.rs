//! A guest program: its ELF, and the separate debug file if it has one.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use goblin::elf::Elf;
use goblin::elf::header::{ELFMAG, EM_386, ET_DYN};
use itertools::Itertools;
use qperf_format::arch::Arch;
use qperf_format::code_map::Linkage;
use qperf_format::section::Section;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::bytes::Bytes;
use super::elf::{ET_CONVERTED, ET_LAID_OUT, ElfFile};
use super::symbol_table::SymbolTable;
use super::unpack::PACKED_EXTENSIONS;
use super::variables::Variables;
use crate::error::{Error, Flaw};

/// A raw image is refused if a segment would start further into it than this.
const MAX_IMAGE_BYTES: u64 = 1 << 30;

/// How much of an object file to keep when it is linked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The code and the symbols, which are enough to recognize the file.
    CodeOnly,
    Whole,
}

pub struct Binary {
    pub(crate) code: ElfFile,
    pub(crate) debug: Option<ElfFile>,
}

impl Binary {
    pub fn arch(&self) -> &'static Arch {
        self.code.arch
    }

    pub fn path(&self) -> &Path {
        &self.code.path
    }

    pub fn name(&self) -> String {
        name_of(self.path())
    }

    pub fn linkage(&self) -> Linkage {
        match self.code.header.e_type {
            ET_LAID_OUT => Linkage::Unlinked,
            ET_DYN | ET_CONVERTED => Linkage::Movable,
            _ => Linkage::Fixed,
        }
    }

    /// Whether the file on disk is a PE image or a list of symbols, and not an ELF.
    pub fn is_converted(&self) -> bool {
        self.code.header.e_type == ET_CONVERTED
    }

    /// Whether the file is a 32-bit ELF for x86, which may be a *wrapper* around 64-bit code.
    pub fn is_x86_elf32(&self) -> bool {
        self.code.header.e_machine == EM_386
    }

    /// Whether this file has all the code of a wrapper, at the same addresses in the low 32 bits.
    pub fn is_wrapped_in(&self, wrapper: &Self) -> bool {
        let low = |(address, bytes)| (address as u32, bytes);
        let own = Vec::from_iter(self.code_ranges().into_iter().map(low));
        wrapper.code_ranges().into_iter().all(|it| own.contains(&low(it)))
    }

    /// Whether the file on disk is a linked ELF that needed no decompression or conversion.
    pub fn is_plain(&self) -> bool {
        matches!(self.code.bytes, Bytes::Mapped(..))
    }

    /// Whether the program can run only once a kernel has loaded it.
    pub fn needs_loader(&self) -> bool {
        let interpreter = self.code.section(".interp");
        let needs_libraries =
            interpreter.is_some() && self.code.section(".gnu.version_r").is_some();
        self.linkage() == Linkage::Unlinked || needs_libraries
    }

    pub fn is_linux_kernel(&self) -> bool {
        let may_be = self.is_converted() || self.code.section(".init.text").is_some();
        may_be && self.addresses_of(["linux_banner", "start_kernel"]).iter().all(Option::is_some)
    }

    /// Whether the code may use RISC-V's Zcmp or Zcmt instructions.
    pub fn has_zcm(&self) -> bool {
        let (_, attributes) = self.content(".riscv.attributes").unwrap_or_default();
        attributes.windows(5).any(|name| matches!(name, b"_zcmp" | b"_zcmt"))
    }

    pub fn has_dwarf(&self) -> bool {
        self.files().any(|file| file.section(".debug_info").is_some())
    }

    /// The vDSOs: shared libraries embedded in Linux's data, which it maps into every process.
    pub fn vdsos(&self) -> Vec<Self> {
        let (mut vdsos, page_size) = (Vec::new(), self.arch().page_size);
        for section in self.code.sections.iter().filter(|it| it.is_alloc() && !it.is_executable()) {
            let bytes = self.code.stored(section).unwrap_or_default();
            let first_page = (section.sh_addr.wrapping_neg() % page_size) as usize;
            let pages =
                (first_page..bytes.len()).step_by(page_size as usize).map(|at| &bytes[at..]);
            vdsos.extend(pages.filter(|it| it.starts_with(ELFMAG)).filter_map(|it| self.vdso(it)));
        }
        vdsos
    }

    /// Parses the shared library at the start of `bytes`. Its section headers mark its end.
    fn vdso(&self, bytes: &[u8]) -> Option<Self> {
        let header = Elf::parse_header(bytes).ok().filter(|it| it.e_type == ET_DYN)?;
        let table_bytes = u64::from(header.e_shnum) * u64::from(header.e_shentsize);
        let bytes = bytes.get(..header.e_shoff.checked_add(table_bytes)? as usize)?;
        let code = ElfFile::parse(Path::new("vdso"), Bytes::Owned(bytes.to_vec())).ok()?;
        (code.arch == self.arch()).then_some(Self { code, debug: None })
    }

    /// The bytes of the ELF and of its debug file. Fails if either was overwritten since opening.
    pub fn contents(&self) -> Result<(&[u8], Option<&[u8]>), Error> {
        match self.files().find(|file| file.bytes.is_overwritten(&file.path)) {
            Some(file) => Err(Error::unusable(&file.path, Flaw::Overwritten)),
            None => Ok((&self.code.bytes, self.debug.as_ref().map(|debug| &*debug.bytes))),
        }
    }

    pub fn debug_path(&self) -> Option<&Path> {
        self.debug.as_ref().map(|debug| debug.path.as_path())
    }

    /// The linked address of the entry point. The header of a higher-half kernel often gives a
    /// physical load address instead, so that is translated through the segments.
    pub fn entry(&self) -> u64 {
        let entry = self.code.header.e_entry & !self.arch().instruction_set_bits;
        if self.holds_code_at(entry) {
            return entry;
        }
        let mut segments = self.code.segments.iter();
        let segment = segments.find(|it| entry.wrapping_sub(it.p_paddr) < it.p_filesz);
        segment.map_or(entry, |it| it.p_vaddr.wrapping_add(entry.wrapping_sub(it.p_paddr)))
    }

    /// A hash of the code and its addresses, so stripping a file does not change it.
    pub fn identity(&self) -> String {
        let mut hash = Xxh3::new();
        let overlays = self.code.overlays.iter().map(|&index| &self.code.sections[index]);
        let overlays = overlays.filter_map(|it| Some((it.sh_addr, self.code.stored(it)?)));
        for (address, bytes) in self
            .code_ranges()
            .into_iter()
            .merge_by(overlays.sorted_by_key(|it| it.0), |a, b| a.0 <= b.0)
        {
            hash.update(&address.to_le_bytes());
            hash.update(bytes);
        }
        format!("{:032x}", hash.digest128())
    }

    /// A hash that changes whenever the code, the names or the source lines do.
    pub fn fingerprint(&self) -> String {
        // A linker's build id covers debug information too, and saves reading hundreds of megabytes.
        let describe = |file: &ElfFile| match file.build_id() {
            Some(id) => format!("{id} {}", file.bytes.len()),
            None => xxh3_128(&file.bytes).to_string(),
        };
        let files = (self.identity(), describe(&self.code), self.debug.as_ref().map(describe));
        format!("{:032x}", xxh3_128(format!("{files:?}").as_bytes()))
    }

    pub fn build_id(&self) -> Option<String> {
        self.code.build_id()
    }

    /// The symbols as the file lists them.
    pub(crate) fn listed_symbols(&self) -> SymbolTable {
        SymbolTable::read(self.symbol_file(), &self.code)
    }

    pub fn variables(&self) -> Variables {
        Variables::read(self.symbol_file())
    }

    /// The addresses of the symbols with these names, which may be variables.
    pub fn addresses_of<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        let symbols = self.symbol_file().symbols();
        names.map(|wanted| {
            let found =
                symbols.iter().find(|(name, it)| *name == wanted.as_bytes() && it.st_shndx != 0);
            found.map(|(_, symbol)| symbol.st_value)
        })
    }

    /// Those of these names that a symbol has. A Rust symbol has a name if its path ends in it.
    pub fn symbols_among<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
        let symbols = self.symbol_file().symbols();
        let has = |wanted: &&str| {
            let in_path = format!("{}{wanted}", wanted.len());
            let is_in_path = |name: &[u8]| {
                matches!(name, [b'_', b'Z' | b'R', ..])
                    && str::from_utf8(name).is_ok_and(|it| it.contains(&in_path))
            };
            symbols.iter().any(|(name, it)| {
                it.st_shndx != 0 && (*name == wanted.as_bytes() || is_in_path(name))
            })
        };
        names.iter().copied().filter(has).collect()
    }

    /// The file with the full symbol table, which may be the debug file.
    pub(super) fn symbol_file(&self) -> &ElfFile {
        self.files().find(|file| file.section(".symtab").is_some()).unwrap_or(&self.code)
    }

    /// The executable sections, sorted by address.
    pub fn sections(&self) -> Vec<Section> {
        let section = |(address, bytes): (u64, &[u8])| Section {
            address,
            load_address: self.code.load_address_of(address),
            bytes: bytes.to_vec(),
            patchable: Vec::new(),
        };
        self.code_ranges().into_iter().map(section).collect()
    }

    pub fn holds_code_at(&self, address: u64) -> bool {
        self.code_from(address).is_some()
    }

    /// Whether the address is within `slack` bytes of the file's code or data, once that is loaded.
    pub(crate) fn is_near_image(&self, address: u64, slack: u64) -> bool {
        self.code.sections.iter().filter(|section| section.is_alloc()).any(|section| {
            let end = section.sh_addr.saturating_add(section.sh_size).saturating_add(slack);
            (section.sh_addr.saturating_sub(slack)..=end).contains(&address)
        })
    }

    /// The code from this address to the end of its section.
    pub(crate) fn code_from(&self, address: u64) -> Option<&[u8]> {
        self.code_ranges().into_iter().find_map(|(start, bytes)| {
            bytes.get(address.checked_sub(start)? as usize..).filter(|rest| !rest.is_empty())
        })
    }

    /// The bytes at these addresses, if one section has them all.
    pub fn code(&self, addresses: Range<u64>) -> Option<&[u8]> {
        self.code_from(addresses.start)?.get(..addresses.end.checked_sub(addresses.start)? as usize)
    }

    /// The lowest address that a loader writes to.
    pub fn load_address(&self) -> u64 {
        self.loaded_segments().map(|(address, _)| address).min().unwrap_or(0)
    }

    /// The loaded bytes as one block, which starts at `load_address`.
    pub fn raw_image(&self) -> Result<Vec<u8>, Error> {
        let (mut image, lowest) = (Vec::new(), self.load_address());
        for (address, bytes) in self.loaded_segments() {
            let start = address - lowest;
            if start > MAX_IMAGE_BYTES {
                return Err(Error::unusable(self.path(), Flaw::TooSparse));
            }
            let range = start as usize..start as usize + bytes.len();
            image.resize(image.len().max(range.end), 0);
            image[range].copy_from_slice(bytes);
        }
        Ok(image)
    }

    /// A section's address and content, from whichever file has it.
    pub fn content(&self, name: &str) -> Option<(u64, Cow<'_, [u8]>)> {
        self.files().find_map(|file| file.content(name))
    }

    fn files(&self) -> impl Iterator<Item = &ElfFile> {
        self.debug.iter().chain([&self.code])
    }

    /// The load address and the bytes of each segment.
    fn loaded_segments(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let segments = self.code.segments.iter().filter(|segment| segment.p_filesz > 0);
        segments.filter_map(|it| Some((it.p_paddr, self.code.segment(it)?)))
    }

    /// Executable sections by address, or executable segments if sections were stripped too.
    pub(crate) fn code_ranges(&self) -> Vec<(u64, &[u8])> {
        let file = &self.code;
        let mut ranges: Vec<_> = if file.sections.is_empty() {
            let segments = file.segments.iter().filter(|segment| segment.is_executable());
            segments.filter_map(|it| Some((it.p_vaddr, file.segment(it)?))).collect()
        } else {
            file.code_sections().filter_map(|s| Some((s.sh_addr, file.stored(s)?))).collect()
        };
        ranges.retain(|(address, bytes)| address.checked_add(bytes.len() as u64).is_some());
        ranges.sort_by_key(|&(address, _)| address);
        ranges
    }
}

/// A file's name in reports, which leaves out an extension such as `.gz`.
pub fn name_of(path: &Path) -> String {
    let is_packed =
        path.extension().is_some_and(|it| PACKED_EXTENSIONS.iter().any(|packed| it == *packed));
    let name = if is_packed { path.file_stem() } else { path.file_name() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}
