//! Function names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use qperf_binary::{Binary, Function, demangle, split_outside_brackets};
use qperf_format::settings::{BackJump, Event};

use crate::Error;
use crate::advice::nearest;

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
        let shorten =
            |segment: &&str| match segment.strip_prefix('<').and_then(|s| s.strip_suffix('>')) {
                Some(inner) => Self::Short.apply(split_outside_brackets(inner, " as ")[0]),
                None => (*segment).to_owned(),
            };
        shown.iter().map(shorten).collect::<Vec<_>>().join("::")
    }
}

/// Spells out characters that would act on a terminal, end a line, or make XML invalid.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let spell = |c: char| if is_active(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// The entry points of the function that `wanted` names, each with the index of its binary.
/// It may be a symbol, a whole path, or the end of one path.
pub fn find_function(binaries: &[Binary], wanted: &str) -> Result<Vec<(usize, u64)>, Error> {
    let mut by_name = BTreeMap::<String, Vec<(usize, u64)>>::new();
    for (index, binary) in binaries.iter().enumerate() {
        for symbol in binary.symbols().symbols {
            for name in symbol
                .names
                .iter()
                .filter(|name| !name.contains(".cold") && !name.contains(".part."))
            {
                let name = if name == wanted { name.clone() } else { demangle(name) };
                let entries = by_name.entry(name).or_default();
                if !entries.contains(&(index, symbol.start)) {
                    entries.push((index, symbol.start));
                }
            }
        }
    }
    if let Some(entries) = by_name.remove(wanted) {
        return Ok(entries);
    }
    let ending = format!("::{wanted}");
    let candidates: Vec<_> =
        by_name.keys().filter(|name| name.ends_with(&ending)).map(String::as_str).collect();
    let list = |names: &[&str]| printable(&names[..names.len().min(5)].join(", ")).into_owned();
    Err(Error::Function(match candidates[..] {
        [name] => return Ok(by_name[name].clone()),
        [] => {
            let near = nearest(wanted, by_name.keys().map(String::as_str));
            let hint = if near.is_empty() {
                String::new()
            } else {
                format!("\n  near names: {}", list(&near))
            };
            format!(
                "no ELF has a function {wanted:?}; if it is always inlined, keep it out of line with \
                 #[inline(never)] or __attribute__((noinline)){hint}"
            )
        }
        _ => format!(
            "{wanted:?} names several functions; give the whole path of one: {}",
            list(&candidates)
        ),
    }))
}

/// Those of the function whose entries are the event.
pub fn back_jumps(binaries: &[Binary], event: &Event) -> Vec<BackJump> {
    let Event::Call { entries, .. } = event else { return Vec::new() };
    let mut jumps = Vec::new();
    for (binary, module) in binaries.iter().zip(0..) {
        let symbols = binary.symbols();
        for &(_, start) in entries.iter().filter(|&&(holder, _)| holder == module) {
            let function = Function::at(binary, &symbols, start);
            jumps.extend(function.back_jumps().map(|it| BackJump {
                module,
                address: it.start,
                next: it.end,
            }));
        }
    }
    jumps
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

    #[test]
    fn active_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\né\u{202e}"), r"a\u{1b}[2J\né\u{202e}");
    }
}
