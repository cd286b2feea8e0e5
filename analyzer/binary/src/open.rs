//! Opens the files that a user names, and pairs programs with the debug files split from them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::convert::to_elf;
use crate::error::{Error, Flaw};
use crate::files::{Binary, Bytes, Detail, ElfArgument, ElfFile};

impl Binary {
    /// Opens each file, with its offset from the linked addresses if the argument states one.
    /// A debug file among the arguments is attached to the ELF that it was split from.
    pub fn open_all(arguments: &[ElfArgument]) -> Result<Vec<(Self, Option<u64>)>, Error> {
        Self::open_all_for(arguments, None)
    }

    /// Like `open_all`, but a list of symbols such as `System.map` takes its code from `image`.
    pub fn open_all_for(
        arguments: &[ElfArgument],
        image: Option<&Path>,
    ) -> Result<Vec<(Self, Option<u64>)>, Error> {
        let mut programs = Vec::<(Self, Option<u64>)>::new();
        let mut debug_files = Vec::new();
        for argument in arguments {
            let binary = Self::open(&argument.path, image)?;
            let Some(&(first_code, _)) = binary.code_ranges().first() else {
                debug_files.push((binary.code, programs.len()));
                continue;
            };
            let lowest = binary.code.segments.iter().map(|segment| segment.p_vaddr).min();
            let offset = argument.address.map(|it| it.wrapping_sub(lowest.unwrap_or(first_code)));
            programs.push((binary, offset));
        }
        for (debug, programs_before) in debug_files {
            // Without build ids several programs may match, so prefer the nearest earlier one.
            let (before, after) = programs.split_at_mut(programs_before);
            let mut nearest_first = before.iter_mut().rev().chain(after);
            let owner = nearest_first.find(|(binary, _)| binary.is_described_by(&debug));
            let (owner, _) = owner.ok_or_else(|| Error::unusable(&debug.path, Flaw::NoCode))?;
            owner.debug = Some(debug);
        }
        programs.iter_mut().for_each(|(binary, _)| binary.find_debug_file(None));
        Ok(programs)
    }

    pub(crate) fn open(path: &Path, image: Option<&Path>) -> Result<Self, Error> {
        Ok(Self { code: to_elf(path, Bytes::open(path)?, image, Detail::Whole)?, debug: None })
    }

    /// Attaches a debug file if the ELF has no DWARF. Tries `candidate`, then where GDB would look.
    pub(crate) fn find_debug_file(&mut self, candidate: Option<PathBuf>) {
        if self.debug.is_none() && !self.has_dwarf() {
            let open = |path: PathBuf| {
                Some(Self::open(&path, None).ok()?.code).filter(|it| self.is_described_by(it))
            };
            self.debug = (candidate.and_then(open))
                .or_else(|| open(self.debug_link()?))
                .or_else(|| open(self.build_id_path()?));
        }
    }

    /// Whether `debug` was split from this very build.
    fn is_described_by(&self, debug: &ElfFile) -> bool {
        let layout =
            |it: &ElfFile| Vec::from_iter(it.code_sections().map(|s| (s.sh_addr, s.sh_size)));
        self.code.build_id() == debug.build_id() && layout(&self.code) == layout(debug)
    }

    /// The file that `.gnu_debuglink` names, if it is near the ELF and has the stated checksum.
    fn debug_link(&self) -> Option<PathBuf> {
        let ((_, link), folder) = (self.code.content(".gnu_debuglink")?, self.path().parent()?);
        let name = OsStr::from_bytes(link.split(|&byte| byte == 0).next()?);
        let checksum = u32::from_le_bytes(*link.last_chunk()?);
        [folder.join(name), folder.join(".debug").join(name)].into_iter().find(|path| {
            let mut crc = flate2::Crc::new();
            ElfFile::open(path).map(|file| crc.update(&file.bytes)).is_ok() && crc.sum() == checksum
        })
    }

    fn build_id_path(&self) -> Option<PathBuf> {
        let id = self.build_id()?;
        let (head, tail) = id.split_at_checked(2)?;
        Some(format!("/usr/lib/debug/.build-id/{head}/{tail}.debug").into())
    }
}
