//! Version numbers, as programs and packages print them.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::command;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Version {
        Version { major, minor }
    }

    /// The first `MAJOR.MINOR` in `text`.
    pub fn find_in(text: &str) -> Option<Version> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(str::parse);
            Some(Version::new(numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    }

    pub fn of_program(program: &Path) -> Result<Version> {
        let sh = Shell::new()?;
        let banner = command::read(cmd!(sh, "{program} --version"))?;
        Version::find_in(&banner)
            .with_context(|| format!("{} gave no version in {banner:?}", program.display()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_version_in_banners_and_package_versions() {
        for (text, major, minor) in [
            ("QEMU emulator version 10.0.2 (Debian 1:10.0.2+ds-2)", 10, 0),
            ("QEMU emulator version 9.1.50 (v9.1.0-77-gabc)", 9, 1),
            ("1:7.2+dfsg-7+deb12u13", 7, 2),
            ("Debian LLD 16.0.6 (compatible with GNU linkers)", 16, 0),
            ("riscv64-unknown-elf-gcc (12.2.0-14+11+b1) 12.2.0", 12, 2),
            ("LLVM (llvm.org):\n  LLVM version 19.1.7", 19, 1),
        ] {
            assert_eq!(Version::find_in(text), Some(Version::new(major, minor)));
        }
        assert_eq!(Version::find_in("version 10. (none)"), None);
    }

    #[test]
    fn compares_as_numbers() {
        assert!(Version::new(10, 0) > Version::new(9, 2));
        assert!(Version::new(9, 10) > Version::new(9, 2));
    }
}
