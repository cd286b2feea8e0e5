//! Keeps text from acting as a command to the CI service that reads qperf's output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Matches a command to any CI service. Each alternative has two groups, and the backslash goes
/// between the two.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let services = [
        // GitHub's runner trims white space from a line, and ends one at a carriage return too.
        r"((?:^|[\r\n])\s*:)(:[A-Za-z])",
        // GitHub's `##[`, Azure's `##vso[` and TeamCity's `##teamcity[` count anywhere in a line.
        r"(##[A-Za-z]*)(\[)",
        // GitLab collapses the log between `section_start` and `section_end`.
        r"(section_(?:start|end))(:[0-9])",
    ];
    Regex::new(&services.join("|")).expect("a valid pattern")
});

/// Puts a backslash into each command, as in `:\:error::` and `##\[error]`. An invisible character
/// would not do, as GitHub's runner compares strings in a way that may ignore one.
pub fn without_commands(text: &[u8]) -> Cow<'_, [u8]> {
    COMMAND.replace_all(text, &br"${1}${3}${5}\${2}${4}${6}"[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_broken_and_other_text_is_not() {
        for expected in [
            ":\\:error::a\n \t:\\:stop-commands::b\r\u{a0}:\\:add-mask::c",
            "a ###\\[error]b ##vso\\[task.complete]##teamcity\\[c]",
            "section_start\\:1:a\r\x1b[0Ksection_end\\:2:a",
            "core::fmt::write ::error::\n::1 localhost\n## [a] #[test] section_start:",
        ] {
            let text = expected.replace('\\', "");
            assert_eq!(str::from_utf8(&without_commands(text.as_bytes())), Ok(expected));
        }
    }
}
