//! Turns globs into regexes. In a glob, `*` stands for any text and `?` for any one character.

use regex::Regex;

/// Matches a whole name.
pub fn glob(pattern: &str) -> Regex {
    translated("^", pattern, ".*")
}

/// Matches a function's path, or its end. A `*` stays within one part of the path, so that `bench_*`
/// leaves out `bench_sort::{closure#0}`.
pub fn function_glob(pattern: &str) -> Regex {
    translated("(?:^|::)", pattern, "(?:[^:<]|<.*>)*")
}

fn translated(start: &str, pattern: &str, any: &str) -> Regex {
    let body = regex::escape(pattern).replace(r"\*", any).replace(r"\?", ".");
    // Only a pattern of megabytes can fail, and no name is that long.
    Regex::new(&format!("{start}{body}$")).unwrap_or_else(|_| regex::regex!("$.").clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_one_part_of_a_path() {
        let names = [
            "bench_a",
            "k::bench_b<k::T>",
            "k::bench_c::{closure#0}",
            "my_bench_d",
            "k::benches::e",
        ];
        let matched = |pattern| names.map(|name| function_glob(pattern).is_match(name));
        assert_eq!(matched("bench_*"), [true, true, false, false, false]);
        assert_eq!(matched("benches::?"), [false, false, false, false, true]);
        assert!(glob("SHA-*").is_match("SHA-256") && !glob("SHA-*").is_match("HMAC-SHA-256"));
    }
}
