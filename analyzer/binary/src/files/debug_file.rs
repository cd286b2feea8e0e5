//! Pairs a program with the debug file that was split from it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::binary::Binary;
use super::elf::ElfFile;

impl Binary {
    /// Whether `debug` was split from this very build.
    pub(crate) fn is_described_by(&self, debug: &ElfFile) -> bool {
        let layout = |file: &ElfFile| {
            file.code_sections().map(|s| (s.sh_addr, s.sh_size)).collect::<Vec<_>>()
        };
        self.code.build_id() == debug.build_id() && layout(&self.code) == layout(debug)
    }

    /// Where GDB would find the debug file: by debug link beside the ELF, then by build id.
    pub(crate) fn debug_file_candidates(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let linked = self.code.content(".gnu_debuglink").and_then(|(_, link)| {
            let name = OsStr::from_bytes(link.split(|&byte| byte == 0).next()?);
            let (folder, checksum) =
                (self.path().parent()?, u32::from_le_bytes(*link.last_chunk()?));
            [folder.join(name), folder.join(".debug").join(name)].into_iter().find(|path| {
                let mut crc = flate2::Crc::new();
                ElfFile::open(path).map(|file| crc.update(&file.bytes)).is_ok()
                    && crc.sum() == checksum
            })
        });
        let by_id = self.code.build_id().and_then(|id| {
            let (head, tail) = id.split_at_checked(2)?;
            Some(Path::new("/usr/lib/debug/.build-id").join(head).join(format!("{tail}.debug")))
        });
        linked.into_iter().chain(by_id)
    }
}
