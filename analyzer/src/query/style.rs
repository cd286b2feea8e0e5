//! Shortens function paths for `--symbol-style`.

use qperf_binary::split_outside_brackets;

/// How much of a function's path is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum SymbolStyle {
    /// kernel::fs::Inode::read
    #[default]
    Full,
    /// read
    Short,
    /// Inode::read
    Module,
}

impl SymbolStyle {
    pub(crate) fn apply(self, name: &str) -> String {
        let kept = match self {
            Self::Full => return name.to_owned(),
            Self::Short => 1,
            Self::Module => 2,
        };
        let segments = split_outside_brackets(name, "::");
        // A closure means nothing without its function.
        let closures = segments.iter().rev().take_while(|segment| segment.starts_with('{')).count();
        let shown = &segments[segments.len().saturating_sub(kept + closures)..];
        let shorten = |name: &&str| match name.strip_prefix('<').and_then(|s| s.strip_suffix('>')) {
            Some(inner) => Self::Short.apply(split_outside_brackets(inner, " as ")[0]),
            None => (*name).to_owned(),
        };
        shown.iter().map(shorten).collect::<Vec<_>>().join("::")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn styles_keep_the_end_of_the_path() {
        for (name, short, module) in [
            ("kernel::fs::Inode::read", "read", "Inode::read"),
            ("<kernel::fs::Inode as core::ops::Drop>::drop", "drop", "Inode::drop"),
            ("kernel::main::{{closure}}", "main::{{closure}}", "kernel::main::{{closure}}"),
            ("[unknown user code]", "[unknown user code]", "[unknown user code]"),
            ("memcpy", "memcpy", "memcpy"),
        ] {
            assert_eq!(SymbolStyle::Short.apply(name), short);
            assert_eq!(SymbolStyle::Module.apply(name), module);
        }
    }
}
