//! Keeps secrets out of the commands and messages that qperf stores or shows.

mod finder;
mod known;
mod masker;
mod syntax;
mod typed;

use std::ffi::OsString;
use std::path::Path;

use finder::is_word_edge;
pub use known::Environment;
pub use masker::Masker;
use syntax::{Span, in_text, is_secret_name};

/// A shorter value turns up by chance, so it is hidden only where its key or prompt is beside it.
const SHORTEST_SECRET: usize = 4;
/// A value of this length is hidden even as a part of a longer word.
const DISTINCT_LENGTH: usize = 8;

/// Hides the values of the environment's variables that are named like secrets, and whatever is
/// written like a secret or like one of QEMU's options that can hold one.
pub fn mask_secrets(text: &str) -> String {
    let values = named_secrets(&variables(std::env::vars_os()));
    masked(text, in_text(text).into_iter().chain(occurrences(text, &values)))
}

/// The variables that could hold a secret. A switch or the path of a file is none.
fn variables(all: impl IntoIterator<Item = (OsString, OsString)>) -> Vec<(String, String)> {
    let all = all.into_iter().map(|(name, value)| {
        (name.to_string_lossy().into_owned(), value.to_string_lossy().trim().to_owned())
    });
    let is_plain = |value: &str| {
        value.len() < SHORTEST_SECRET
            || ["true", "false", "none"].contains(&value.to_lowercase().as_str())
            || value.starts_with('/') && Path::new(value).exists()
    };
    all.filter(|(_, value)| !is_plain(value)).collect()
}

/// The values of the variables that are named like secrets, and each long line of those values.
fn named_secrets(variables: &[(String, String)]) -> Vec<String> {
    let values = variables.iter().filter(|(name, _)| is_secret_name(name));
    let with_lines = values.flat_map(|(_, value)| {
        value.lines().map(str::trim).filter(|line| line.len() >= DISTINCT_LENGTH).chain([&**value])
    });
    with_lines.map(String::from).collect()
}

/// Where the values are in a text.
fn occurrences(text: &str, values: &[String]) -> Vec<Span> {
    let found = values.iter().flat_map(|value| text.match_indices(value.as_str()));
    let spans = found.map(|(at, value)| Span::new(at..at + value.len(), true));
    let is_edge = |at| is_word_edge(text.as_bytes(), at);
    let stands_out = |Span { bytes, .. }: &Span| {
        bytes.len() >= DISTINCT_LENGTH || is_edge(bytes.start) && is_edge(bytes.end)
    };
    spans.filter(stands_out).collect()
}

/// The text with `***` for each span, so that not even its length is kept.
fn masked(text: &str, spans: impl IntoIterator<Item = Span>) -> String {
    let mut ranges = Vec::from_iter(spans.into_iter().map(|span| span.bytes));
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        if range.start > done || result.is_empty() {
            result += &text[done..range.start];
            result += "***";
        }
        done = done.max(range.end);
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_secret_is_masked_in_free_text() {
        for expected in [
            "qemu -m 1G -object secret,id=s,data=§,format=raw -smp 2",
            r#"qemu --object '{"qom-type":"secret","id":"s","data":"§"}'"#,
            r#"qemu -object "{\"qom-type\":\"secret\",\"data\":\"§\"}""#,
            "qemu -object secret,id=s,data=§,§ -fw_cfg opt/a,string=§ -fw_cfg name=opt/b,file=b",
            "qemu -smbios type=11,value=§ -semihosting-config enable=on,arg=§,arg=§",
            r#"qemu -append "console=ttyS0 a=§ quiet §" -m 1G"#,
            "qemu -append root=/dev/vda a=§ § -m 1G",
            "qemu: -object secret,id=s,data=§: Invalid parameter",
            "qemu -spice port=1,password=§,ipv4=on -drive file=https://me:§@host/a",
            "make TOKEN=§ API_KEY='§' CPUS=2 ARGS=wifi.psk=§",
            "curl --password § -H 'Authorization: Bearer §' https://§@host/?a=1&sig=§",
            r#"{"user": "me", "password": "§"}"#,
        ] {
            let text = expected.replace('§', "huntér2");
            assert_eq!(masked(&text, in_text(&text)), expected.replace('§', "***"));
        }
    }

    #[test]
    fn ordinary_text_stays_as_it_is() {
        for text in [
            "main.c:3: error: expected ';' before '}' token",
            "qemu -M virt,accel=tcg -object iothread,id=io -drive file=a,key-secret=sec0",
            "passed=3 keyboard=us author=me tokens=5 https://host/a@b",
        ] {
            assert_eq!(masked(text, in_text(text)), text);
        }
    }

    #[test]
    fn only_variables_that_are_named_like_secrets_are_masked() {
        let all = [("CI_TOKEN", "abcd"), ("PWD", "/usr"), ("USE_KEY", "true"), ("ARCH", "riscv")];
        let values = named_secrets(&variables(all.map(|(name, it)| (name.into(), it.into()))));
        let text = "abcd abcde /usr true riscv";
        assert_eq!(masked(text, occurrences(text, &values)), "*** abcde /usr true riscv");
    }

    proptest::proptest! {
        #[test]
        fn any_text_can_be_masked(text in r#"(-append |-object |key=|://|[a é,="'{:@\\\n]){0,16}"#) {
            masked(&text, in_text(&text));
        }
    }
}
