//! A guest program: its ELF, and the separate debug file if it has one.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use qperf_format::arch::Arch;
use qperf_format::code_map::Section;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::argument::ElfArgument;
use super::elf::ElfFile;
use super::symbol_table::SymbolTable;
use crate::error::{Error, Flaw};

/// The largest raw image that is made from an ELF.
const MAX_IMAGE_BYTES: u64 = 1 << 30;

pub struct Binary {
    code: ElfFile,
    debug: Option<ElfFile>,
}

impl Binary {
    /// Opens each ELF with its offset from where it was linked, if the argument states one.
    /// A debug file among them joins the ELF that it was split from.
    pub fn open_all(arguments: &[ElfArgument]) -> Result<Vec<(Self, Option<u64>)>, Error> {
        let mut programs = Vec::<(Self, Option<u64>)>::new();
        let mut debug_files = Vec::new();
        for argument in arguments {
            let code = ElfFile::open(&argument.path)?;
            let binary = Self { code, debug: None };
            if binary.code_ranges().is_empty() {
                debug_files.push(binary.code);
                continue;
            }
            let lowest = binary.code.segments.iter().map(|segment| segment.p_vaddr).min();
            let offset = argument.address.map(|address| address.wrapping_sub(lowest.unwrap_or(0)));
            programs.push((binary, offset));
        }
        for debug in debug_files {
            let owner = programs.iter_mut().find(|(binary, _)| binary.is_described_by(&debug));
            let (owner, _) = owner.ok_or_else(|| Error::unusable(&debug.path, Flaw::NoCode))?;
            owner.debug = Some(debug);
        }
        for (binary, _) in &mut programs {
            if binary.debug.is_none() && binary.code.section(".debug_info").is_none() {
                binary.debug = binary.find_debug_file();
            }
        }
        Ok(programs)
    }

    pub fn arch(&self) -> &'static Arch {
        self.code.arch
    }

    pub fn path(&self) -> &Path {
        &self.code.path
    }

    pub fn name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn debug_path(&self) -> Option<&Path> {
        self.debug.as_ref().map(|debug| debug.path.as_path())
    }

    /// The linked address of the entry point. The header of a higher-half kernel often gives the
    /// load address instead, which is translated.
    pub fn entry(&self) -> u64 {
        let entry = self.code.header.e_entry & !self.arch().instruction_set_bits;
        let mut segments = self.code.segments.iter().filter(|_| !self.holds_code_at(entry));
        let segment =
            segments.find(|segment| entry.wrapping_sub(segment.p_paddr) < segment.p_filesz);
        segment.map_or(entry, |segment| {
            segment.p_vaddr.wrapping_add(entry.wrapping_sub(segment.p_paddr))
        })
    }

    /// A hash of the code and its addresses, so stripping a file does not change it.
    pub fn identity(&self) -> String {
        let mut hash = Xxh3::new();
        for (address, bytes) in self.code_ranges() {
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

    pub fn symbols(&self) -> SymbolTable {
        SymbolTable::read(
            self.files().find(|file| file.section(".symtab").is_some()).unwrap_or(&self.code),
        )
    }

    /// The executable sections, sorted by address.
    pub fn sections(&self) -> Vec<Section> {
        let section = |(address, bytes): (u64, &[u8])| {
            let mut segments = self.code.segments.iter();
            let segment = segments.find(|s| address.wrapping_sub(s.p_vaddr) < s.p_filesz);
            let shift = segment.map_or(0, |segment| segment.p_paddr.wrapping_sub(segment.p_vaddr));
            Section { address, load_address: address.wrapping_add(shift), bytes: bytes.to_vec() }
        };
        self.code_ranges().into_iter().map(section).collect()
    }

    pub fn holds_code_at(&self, address: u64) -> bool {
        self.code(address..address.saturating_add(1)).is_some()
    }

    /// The bytes at these addresses, if one section has them all.
    pub fn code(&self, addresses: Range<u64>) -> Option<&[u8]> {
        self.code_ranges().into_iter().find_map(|(start, bytes)| {
            let offset = |address: u64| usize::try_from(address.checked_sub(start)?).ok();
            bytes.get(offset(addresses.start)?..offset(addresses.end)?)
        })
    }

    /// The lowest address that a loader writes to.
    pub fn load_address(&self) -> u64 {
        self.loaded().map(|(address, _)| address).min().unwrap_or(0)
    }

    /// The loaded bytes as one block, which starts at `load_address`.
    pub fn raw_image(&self) -> Result<Vec<u8>, Error> {
        let (mut image, lowest) = (Vec::new(), self.load_address());
        for (address, bytes) in self.loaded() {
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
    fn loaded(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let segments = self.code.segments.iter().filter(|segment| segment.p_filesz > 0);
        segments.filter_map(|s| Some((s.p_paddr, self.code.range(s.p_offset, s.p_filesz)?)))
    }

    /// Executable sections by address, or executable segments if sections were stripped too.
    fn code_ranges(&self) -> Vec<(u64, &[u8])> {
        let file = &self.code;
        let mut ranges: Vec<_> = match file.sections.is_empty() {
            false => {
                file.code_sections().filter_map(|s| Some((s.sh_addr, file.stored(s)?))).collect()
            }
            true => (file.segments.iter().filter(|segment| segment.is_executable()))
                .filter_map(|s| Some((s.p_vaddr, file.range(s.p_offset, s.p_filesz)?)))
                .collect(),
        };
        ranges.retain(|(address, bytes)| address.checked_add(bytes.len() as u64).is_some());
        ranges.sort_by_key(|&(address, _)| address);
        ranges
    }

    /// Whether `debug` was split from this very build.
    fn is_described_by(&self, debug: &ElfFile) -> bool {
        let layout = |file: &ElfFile| {
            file.code_sections().map(|s| (s.sh_addr, s.sh_size)).collect::<Vec<_>>()
        };
        self.code.build_id() == debug.build_id() && layout(&self.code) == layout(debug)
    }

    /// Looks for the debug file where GDB does: by debug link beside the ELF, then by build id.
    fn find_debug_file(&self) -> Option<ElfFile> {
        let folder = self.path().parent()?;
        let linked = self.code.content(".gnu_debuglink").and_then(|(_, link)| {
            let name = OsStr::from_bytes(link.split(|&byte| byte == 0).next()?);
            let checksum = u32::from_le_bytes(*link.last_chunk()?);
            let places = [folder.join(name), folder.join(".debug").join(name)];
            places.iter().filter_map(|path| ElfFile::open(path).ok()).find(|file| {
                let mut crc = flate2::Crc::new();
                crc.update(&file.bytes);
                crc.sum() == checksum
            })
        });
        let by_id = || {
            let id = self.code.build_id()?;
            let (head, tail) = id.split_at_checked(2)?;
            ElfFile::open(Path::new(&format!("/usr/lib/debug/.build-id/{head}/{tail}.debug"))).ok()
        };
        linked.or_else(by_id).filter(|debug| self.is_described_by(debug))
    }
}
