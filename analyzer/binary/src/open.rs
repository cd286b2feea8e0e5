//! Opens the files that a user names, and pairs programs with their debug files.

use std::path::Path;

use crate::convert::to_elf;
use crate::error::{Error, Flaw};
use crate::files::{Binary, Bytes, Depth, ElfArgument, ElfFile};

impl Binary {
    /// Opens each file with its offset from where it was linked, if the argument states one.
    /// A debug file among them joins the ELF that it was split from.
    pub fn open_all(arguments: &[ElfArgument]) -> Result<Vec<(Self, Option<u64>)>, Error> {
        Self::open_all_for(arguments, None)
    }

    /// The same, where the booted `image` has the code for a list of symbols.
    pub fn open_all_for(
        arguments: &[ElfArgument],
        image: Option<&Path>,
    ) -> Result<Vec<(Self, Option<u64>)>, Error> {
        let mut programs = Vec::<(Self, Option<u64>)>::new();
        let mut debug_files = Vec::new();
        for argument in arguments {
            let binary = Self { code: open(&argument.path, image)?, debug: None };
            let Some(&(first_code, _)) = binary.code_ranges().first() else {
                debug_files.push((binary.code, programs.len()));
                continue;
            };
            let lowest = binary.code.segments.iter().map(|segment| segment.p_vaddr).min();
            let offset = argument.address.map(|it| it.wrapping_sub(lowest.unwrap_or(first_code)));
            programs.push((binary, offset));
        }
        for (debug, programs_before) in debug_files {
            // Without build ids several may fit, and then the one just before it is meant.
            let (before, after) = programs.split_at_mut(programs_before);
            let mut nearest_first = before.iter_mut().rev().chain(after);
            let owner = nearest_first.find(|(binary, _)| binary.is_described_by(&debug));
            let (owner, _) = owner.ok_or_else(|| Error::unusable(&debug.path, Flaw::NoCode))?;
            owner.debug = Some(debug);
        }
        for (binary, _) in programs.iter_mut().filter(|(binary, _)| !binary.has_dwarf()) {
            binary.add_debug_file(binary.debug_file_candidates());
        }
        Ok(programs)
    }

    /// Takes the first of these files that was split from this very build, unless it has one.
    pub(crate) fn add_debug_file(&mut self, paths: impl Iterator<Item = impl AsRef<Path>>) {
        if self.debug.is_none() {
            let mut files = paths.filter_map(|path| open(path.as_ref(), None).ok());
            self.debug = files.find(|debug| self.is_described_by(debug));
        }
    }
}

fn open(path: &Path, image: Option<&Path>) -> Result<ElfFile, Error> {
    to_elf(path, Bytes::open(path)?, image, Depth::Whole)
}
