//! Gives a Rust function one name, whichever of rustc's two manglings its symbol has.
//!
//! Legacy symbols name a generic function's parameters, and v0 symbols its arguments, so both are
//! dropped. That also keeps names short, and merges the instances of one generic function.

use super::brackets::split_outside_brackets;

pub fn normalize(name: &str) -> String {
    let name = without_generic_arguments(name);
    let mut path = Vec::<String>::new();
    for segment in split_outside_brackets(&name, "::") {
        let bracketed = segment.strip_prefix('<').and_then(|inner| inner.strip_suffix('>'));
        match bracketed {
            // Legacy mangling puts an impl under its module, and v0 under its type.
            Some(inner) => path = vec![implementation(inner)],
            None if segment.starts_with("{closure") => path.push("{{closure}}".into()),
            None if segment.starts_with("{shim:vtable") => path.push("{{vtable.shim}}".into()),
            None => path.push(segment.into()),
        }
    }
    path.join("::")
}

fn implementation(inner: &str) -> String {
    let inner = inner.strip_prefix("impl ").unwrap_or(inner);
    let is_path = inner.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
    match split_outside_brackets(inner, " for ")[..] {
        [name, implementor] => format!("<{implementor} as {name}>"),
        _ if is_path && inner.contains("::") => inner.into(),
        _ => format!("<{inner}>"),
    }
}

fn without_generic_arguments(name: &str) -> String {
    let (mut kept, mut skipped_depth) = (String::new(), 0);
    for (index, character) in name.char_indices() {
        let follows_name = || kept.ends_with(|c: char| c.is_alphanumeric() || "_}".contains(c));
        let is_turbofish = || kept.ends_with("::") && !name[index..].starts_with("<impl ");
        match character {
            '<' if skipped_depth > 0 || follows_name() => skipped_depth += 1,
            '<' if is_turbofish() => {
                kept.truncate(kept.len() - 2);
                skipped_depth = 1;
            }
            '>' if skipped_depth > 0 && !name[..index].ends_with('-') => skipped_depth -= 1,
            _ if skipped_depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn both_manglings_give_one_name() {
        for (legacy, v0, name) in [
            ("k::Queue<T>::push", "<k::Queue<u8>>::push", "k::Queue::push"),
            ("k::sort", "k::sort::<u8, fn(u8) -> u8>", "k::sort"),
            ("k::main::{{closure}}", "k::main::{closure#1}", "k::main::{{closure}}"),
            ("core::num::<impl u32>::pow", "<u32>::pow", "<u32>::pow"),
            ("k::io::<impl k::Disk>::sync", "<k::Disk>::sync", "k::Disk::sync"),
            (
                "k::io::<impl k::Read for k::Disk<T>>::read",
                "<k::Disk<u8> as k::Read>::read",
                "<k::Disk as k::Read>::read",
            ),
            ("<[u8; 2] as k::Hot>::spin", "<[u8; 2] as k::Hot>::spin", "<[u8; 2] as k::Hot>::spin"),
        ] {
            assert_eq!(normalize(legacy), name);
            assert_eq!(normalize(v0), name);
        }
    }
}
