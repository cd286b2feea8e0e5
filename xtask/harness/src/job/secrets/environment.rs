//! Masks secrets in commands and messages, and makes the patterns by which the console is searched for
//! them. A script may have expanded an environment variable anywhere in a command, so secrets are found
//! by the variables' values as well as by syntax.

use std::env;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use super::finder::{DISTINCT_LENGTH, Finder, Needle, SHORTEST_SECRET};
use super::syntax::{Sensitive, in_argument, in_launcher_word, in_text, in_urls, is_secret_name};
use crate::job::Surroundings;
use qperf_analyzer::internal::qemu_options::options;

/// qperf compares these options between runs, so they are masked by syntax only. Otherwise their stored
/// text would vary with the environment.
const MACHINE_OPTIONS: [&str; 6] = ["machine", "cpu", "m", "icount", "smp", "rtc"];
/// A value of this length looks like a random token, as does one half as long with letters and digits.
const GENERATED_LENGTH: usize = 16;

/// Masks free text, such as a build's output, by its syntax and by the harness's own variables.
pub fn mask_secrets(text: &str) -> String {
    Environment::new(None).masked_text(text)
}

/// The variables with which a job runs.
pub struct Environment {
    /// The value of each variable that could hold a secret.
    values: Vec<String>,
    /// The value of each variable that is named like a secret, and each long line of such a value.
    secrets: Vec<String>,
}

impl Environment {
    pub fn new(surroundings: Option<&Surroundings>) -> Self {
        let theirs = surroundings.into_iter().flat_map(|it| it.environment.clone());
        Self::of(env::vars_os().chain(theirs))
    }

    fn of(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let (mut values, mut secrets) = (Vec::new(), Vec::new());
        for (name, value) in variables {
            let value = value.to_string_lossy().trim().to_owned();
            let is_switch = ["true", "false", "none"].contains(&value.to_lowercase().as_str());
            let is_path = value.starts_with('/') && Path::new(&value).exists();
            if value.len() < SHORTEST_SECRET || is_switch || is_path {
                continue;
            }
            if is_secret_name(&name.to_string_lossy()) {
                let lines = value.lines().map(str::trim).filter(|it| it.len() >= DISTINCT_LENGTH);
                secrets.extend(lines.chain([&*value]).map(String::from));
            }
            values.push(value);
        }
        Self { values, secrets }
    }

    fn masked_text(&self, text: &str) -> String {
        masked(text, in_text(text), Finder::of_values(&self.secrets).find(text.as_bytes()))
    }

    /// QEMU's command, with no value that could be a secret.
    pub fn masked_command(&self, words: &[String]) -> Vec<String> {
        let mask = |(option, word): (&str, &str)| {
            let is_compared = MACHINE_OPTIONS.contains(&option);
            let secrets = if is_compared { Vec::new() } else { self.long_secrets_in(word) };
            masked(word, in_argument(option, word), secrets)
        };
        words.iter().take(1).cloned().chain(arguments(words).map(mask)).collect()
    }

    /// A launcher's command, such as `make run`, as one line. The values in `NAME=value` and the values
    /// of environment variables are masked.
    pub fn masked_launcher(&self, words: &[String]) -> String {
        let values = Finder::of_values(&self.values);
        let mask = |(option, word): (&str, &str)| {
            let parts = in_launcher_word(word).into_iter().chain(in_argument(option, word));
            masked(word, parts, values.find(word.as_bytes()))
        };
        let line = Vec::from_iter(words.iter().take(1).cloned().chain(arguments(words).map(mask)));
        let line = line.join(" ");
        masked(&line, in_text(&line), [])
    }

    /// Masks the workload's command. The command identifies what was measured, so only definite secrets
    /// are masked: credentials in URLs, and long values of variables that are named like secrets.
    pub fn masked_workload(&self, command: &str) -> String {
        masked(command, in_urls(command), self.long_secrets_in(command))
    }

    fn long_secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let secrets = Finder::of_values(&self.secrets);
        secrets.find(text.as_bytes()).filter(|bytes| bytes.len() >= DISTINCT_LENGTH).collect()
    }

    /// What to hide in any output, given the commands of QEMU and of its launcher.
    pub(super) fn needles(&self, qemu: &[String], launcher: &[String]) -> Vec<Needle> {
        let secrets = self.secrets.iter().map(|value| Needle::whole(value));
        let of_qemu =
            arguments(qemu).flat_map(|(name, it)| self.needles_of(it, in_argument(name, it)));
        let of_launcher = launcher.iter().flat_map(|word| self.needles_of(word, in_text(word)));
        secrets.chain(of_qemu).chain(of_launcher).collect()
    }

    /// The search patterns for a text's sensitive parts. A part is masked after its `key=`, and where
    /// the output repeats the whole text. It is masked everywhere if it is definitely a secret, comes
    /// from a variable or looks like a token.
    pub(super) fn needles_of(&self, text: &str, parts: Vec<Sensitive>) -> Vec<Needle> {
        let mut needles = Vec::new();
        for Sensitive { bytes, is_certain } in &parts {
            let (before, value) = (&text[..bytes.start], &text[bytes.clone()]);
            let key = before.rsplit([' ', ',']).next().unwrap_or_default();
            if key.ends_with('=') {
                needles.push(Needle::hidden_from(key.len(), [key, value].concat().as_bytes()));
            }
            let is_source =
                |it: &&String| *it == value || it.len() >= DISTINCT_LENGTH && value.contains(*it);
            needles.extend(self.values.iter().filter(is_source).map(|it| Needle::whole(it)));
            if *is_certain && value.len() >= SHORTEST_SECRET || looks_generated(value) {
                // The guest gets the value without the escapes of QEMU's notation or of JSON.
                let from_json = serde_json::from_str(&format!("\"{value}\"")).unwrap_or_default();
                let spellings = [value.into(), value.replace(",,", ","), from_json];
                needles.extend(spellings.iter().map(|it| Needle::whole(it)));
            }
        }
        let hidden = Vec::from_iter(parts.into_iter().map(|part| part.bytes));
        let is_all_hidden = hidden.iter().any(|part| part.len() == text.len());
        if !hidden.is_empty() && !is_all_hidden {
            needles.push(Needle { text: text.into(), hidden });
        }
        needles
    }
}

/// Each word after the program, with the name of the option whose value it is, or else an empty name.
fn arguments(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let options = options(words.get(1..).unwrap_or_default());
    options.flat_map(|it| ["", it.name].into_iter().zip(it.words.iter().map(String::as_str)))
}

fn looks_generated(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    let least = if is_mixed { GENERATED_LENGTH / 2 } else { GENERATED_LENGTH };
    value.len() >= least && !value.starts_with('/')
}

/// The text with `***` for each part and each known value, so that not even their length is kept.
fn masked(
    text: &str,
    parts: impl IntoIterator<Item = Sensitive>,
    values: impl IntoIterator<Item = Range<usize>>,
) -> String {
    let mut ranges = Vec::from_iter(parts.into_iter().map(|part| part.bytes).chain(values));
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

    fn masked_by_syntax(text: &str) -> String {
        masked(text, in_text(text), [])
    }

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
            assert_eq!(masked_by_syntax(&text), expected.replace('§', "***"));
        }
    }

    #[test]
    fn ordinary_text_stays_as_it_is() {
        for text in [
            "main.c:3: error: expected ';' before '}' token",
            "qemu -M virt,accel=tcg -object iothread,id=io -drive file=a,key-secret=sec0",
            "passed=3 keyboard=us author=me tokens=5 https://host/a@b",
        ] {
            assert_eq!(masked_by_syntax(text), text);
        }
    }

    #[test]
    fn only_variables_that_are_named_like_secrets_are_masked() {
        let all = [("CI_TOKEN", "abcd"), ("PWD", "/usr"), ("USE_KEY", "true"), ("ARCH", "riscv")];
        let environment = Environment::of(all.map(|(name, it)| (name.into(), it.into())));
        let text = "abcd abcde /usr true riscv";
        assert_eq!(environment.masked_text(text), "*** abcde /usr true riscv");
    }

    proptest::proptest! {
        #[test]
        fn any_text_can_be_masked(text in r#"(-append |-object |key=|://|[a é,="'{:@\\\n]){0,16}"#) {
            masked_by_syntax(&text);
        }
    }
}
