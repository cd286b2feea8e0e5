//! Parses the value of `--elf`.

use std::path::{Path, PathBuf};

/// An ELF as a user names it: `PATH`, or `PATH@ADDRESS` for one whose lowest address runs there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElfArgument {
    /// The file.
    pub path: PathBuf,
    /// The running address of the file's first loaded byte. With `None`, qperf finds that out by
    /// comparing the running code with the file.
    pub address: Option<u64>,
}

impl std::str::FromStr for ElfArgument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A file's name may itself contain an `@`.
        let split = text.rsplit_once('@').filter(|(path, _)| {
            !Path::new(text).exists() && (Path::new(path).exists() || text.contains("@0x"))
        });
        let Some((path, address)) = split else {
            return Ok(Self { path: text.into(), address: None });
        };
        let digits = address.strip_prefix("0x").map(|digits| digits.replace('_', ""));
        let address = digits.and_then(|digits| u64::from_str_radix(&digits, 16).ok());
        let address =
            address.ok_or("write the address in hexadecimal, as in kernel.elf@0x80200000")?;
        Ok(Self { path: path.into(), address: Some(address) })
    }
}
