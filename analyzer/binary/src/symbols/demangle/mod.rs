//! Turns linker symbols into names that read well and stay the same between builds.

mod brackets;
mod cpp;
mod rust;

pub use brackets::split_outside_brackets;

pub fn demangle(symbol: &str) -> String {
    if let Some((function, role @ ("plt" | "resolver"))) = symbol.rsplit_once('@') {
        return format!("{}@{role}", demangle(function));
    }
    let symbol = without_clone_suffix(symbol);
    // A legacy Rust symbol is a valid C++ symbol too, but only Rust's ends in a hash.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol)
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return rust::normalize(&format!("{rust:#}"));
    }
    let cpp = symbol.starts_with("_Z").then(|| cpp::name(symbol)).flatten();
    cpp.unwrap_or_else(|| without_zig_serials(symbol))
}

/// Removes the serial numbers that Zig gives to the instances of generic functions and to anonymous
/// types, as in `fmt.format__anon_1234`. Any edit of a program renumbers them.
fn without_zig_serials(symbol: &str) -> String {
    let (mut name, mut parts) = (String::new(), symbol.split("__"));
    name.extend(parts.next());
    for part in parts {
        let after_serial =
            ["anon_", "struct_", "enum_", "union_", "opaque_"].iter().find_map(|kind| {
                let numbered = part.strip_prefix(kind)?;
                let rest = numbered.trim_start_matches(|it: char| it.is_ascii_digit());
                let is_whole = !rest.starts_with(|it: char| it.is_alphanumeric() || it == '_');
                (rest.len() < numbered.len() && is_whole).then_some(rest)
            });
        name.extend(after_serial.map_or(["__", part], |rest| ["", rest]));
    }
    name
}

/// Removes the suffix that an optimizer gives to a copy or a piece of a function, so that its cost
/// counts under the original name.
fn without_clone_suffix(symbol: &str) -> &str {
    const SUFFIXES: [&str; 8] = [
        ".llvm.",
        ".isra.",
        ".constprop.",
        ".part.",
        ".cold",
        ".lto_priv.",
        ".specialized.",
        ".__uniq.",
    ];
    // Rust's legacy mangling writes `::` as `..`.
    let starts = SUFFIXES.iter().filter_map(|suffix| symbol.rfind(suffix));
    let start = starts.filter(|&start| start > 0 && !symbol[..start].ends_with('.')).min();
    &symbol[..start.unwrap_or(symbol.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_hashes_parameters_and_clone_suffixes() {
        for (symbol, name) in [
            ("_ZN6kernel2fs4read17h0123456789abcdefE", "kernel::fs::read"),
            ("_ZN6kernel2fs4read17h0123456789abcdefE.llvm.123", "kernel::fs::read"),
            ("_RNvNtCs1234_6kernel2fs4read", "kernel::fs::read"),
            ("_ZN2fs5Inode4readEPci", "fs::Inode::read"),
            ("_ZN2fs5Inode4readEPci.cold", "fs::Inode::read"),
            ("vfs_read.part.0.isra.0", "vfs_read"),
            ("_ZN2fs5Inode4readEPci@plt", "fs::Inode::read@plt"),
            ("_ZN3net4pullIjQ5SmallIT_EEEvS2_", "net::pull"),
            ("_ZN3net4pushITkNS_5SmallEjEEvT_", "net::push"),
            ("_ZNK3net5QueueIiLi4EE4sizeEv", "net::Queue::size"),
            ("_ZN3net5QueueIiElsIcEEvT_", "net::Queue::operator<<"),
            ("_ZN3net6PacketltERKS0_", "net::Packet::operator<"),
            ("_ZN3net6PacketptEv", "net::Packet::operator->"),
            ("_ZNK3net6PacketcvbEv", "net::Packet::operator bool"),
            ("_ZN3net6PacketnwEm", "net::Packet::operator new"),
            ("_ZN12_GLOBAL__N_14stepB5cxx11Ev", "(anonymous namespace)::step"),
            ("_ZZN3net4pollEiENKUliE0_clEi", "net::poll::{lambda#2}::operator()"),
            ("_ZZN3net4pollEiENK3$_1clEi", "net::poll::{lambda#2}::operator()"),
            ("_ZN3net5serveEi.resume", "net::serve"),
            ("fmt.format__anon_1234", "fmt.format"),
            (
                "io.Writer(main.main__struct_77,null).write__anon_9",
                "io.Writer(main.main,null).write",
            ),
            ("__anon_vma_prepare", "__anon_vma_prepare"),
            ("i", "i"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
