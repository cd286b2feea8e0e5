//! `~` in `qperf.toml`, where no shell expands it.

use toml::{Table, Value};

const PATH_KEYS: [&str; 7] =
    ["baselines", "elf", "symbols", "image", "qemu", "qemu-arg", "command"];

/// Replaces a `~` that starts a path, at the top level and in each case.
pub fn expand_home(keys: &mut Table) {
    if let Some(home) = std::env::home_dir() {
        expand(keys, &home.to_string_lossy());
    }
}

fn expand(keys: &mut Table, home: &str) {
    for (key, value) in keys {
        let values = match value {
            Value::Table(cases) if key == "case" => {
                let cases = cases.iter_mut().filter_map(|(_, case)| case.as_table_mut());
                cases.for_each(|case| expand(case, home));
                continue;
            }
            _ if !PATH_KEYS.contains(&key.as_str()) => continue,
            Value::Array(values) => values,
            value => std::slice::from_mut(value),
        };
        for value in values {
            let Value::String(text) = value else { continue };
            // One `qemu-arg` can hold an option and its value.
            let start = text.find(' ').filter(|_| key == "qemu-arg" && text.starts_with('-'));
            let start = start.map_or(0, |space| space + 1);
            if &text[start..] == "~" || text[start..].starts_with("~/") {
                text.replace_range(start..=start, home);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tilde_that_starts_a_path_is_the_home_folder() {
        let config = |home: &str| -> Table {
            format!(
                "elf = '{home}/k'\nshell-prefix = '~/ #'\nimage = '~k'\n\
                 [case.a]\nsymbols = ['{home}', 'a~/b']\nqemu-arg = ['-bios {home}/b', '-append x ~/y']"
            )
            .parse()
            .unwrap()
        };
        let mut keys = config("~");
        expand(&mut keys, "/h");
        assert_eq!(keys, config("/h"));
    }
}
