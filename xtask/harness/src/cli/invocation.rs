//! Works out how the user called qperf, so that messages can say what to type.

use std::env;
use std::path::Path;

use qperf_analyzer::internal::text::{printable, set_invocation};

/// Stores how qperf was called, such as `cargo qperf`, for later messages. `is_command` tells qperf's own
/// commands, such as `report`, from those of a program that embeds qperf.
pub fn remember_invocation(is_command: fn(&str) -> bool) {
    let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    set_invocation(printable(&prefix(&words, env::var_os("CARGO").is_some(), is_command)).into());
}

/// The words that come before qperf's own flags and commands, such as `cargo xtask perf`.
fn prefix(words: &[String], is_under_cargo: bool, is_command: fn(&str) -> bool) -> String {
    let Some((program, rest)) = words.split_first() else { return "cargo qperf".into() };
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let leading = rest.iter().take_while(|word| !word.starts_with('-') && !is_command(word));
    let leading = Vec::from_iter(leading.map(String::as_str));
    let (program, leading) = match (&*program, &leading[..]) {
        ("cargo-qperf", ["qperf", ..]) => ("cargo qperf", &[][..]),
        ("cargo-qperf", _) => ("cargo-qperf", &[][..]),
        ("xtask", leading) if is_under_cargo => ("cargo xtask", leading),
        other => other,
    };
    [&[program], leading].concat().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_in_has_its_own_words() {
        for (line, expected) in [
            ("/bin/cargo-qperf qperf doctor k.elf", "cargo qperf"),
            ("cargo-qperf --elf k.elf", "cargo-qperf"),
            ("target/debug/xtask perf -- make qemu", "cargo xtask perf"),
            ("./tool starry perf doctor", "tool starry perf"),
        ] {
            let words = Vec::from_iter(line.split(' ').map(String::from));
            assert_eq!(prefix(&words, true, |word| word == "doctor"), expected);
        }
    }
}
