//! Turns linker symbols into names that read well and stay the same between builds.

mod brackets;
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
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok())
        .unwrap_or_else(|| symbol.to_owned())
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
            ("i", "i"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
