//! The secrets of one job, and the forms of its commands that may be stored.

use std::env;

use super::finder::Needle;
use super::syntax::{Span, in_argument, in_launcher_word, in_text, in_urls};
use super::{DISTINCT_LENGTH, SHORTEST_SECRET, masked, named_secrets, occurrences, variables};
use crate::job::Surroundings;

/// The options of QEMU by which runs are compared. They must not depend on the environment.
const MACHINE_OPTIONS: [&str; 7] = ["M", "machine", "cpu", "m", "icount", "smp", "rtc"];
/// A value of this length is hardly a word, and one of half of it is none if it has a digit.
const GENERATED_LENGTH: usize = 16;

/// The environment in which a job runs, from which a script may have taken a secret.
pub struct Environment {
    variables: Vec<(String, String)>,
    /// The values of the variables that are named like secrets.
    named: Vec<String>,
}

impl Environment {
    pub fn new(surroundings: Option<&Surroundings>) -> Self {
        let theirs = surroundings.into_iter().flat_map(|it| it.environment.clone());
        let variables = variables(env::vars_os().chain(theirs));
        Self { named: named_secrets(&variables), variables }
    }

    /// QEMU's command, with no value that could be a secret.
    pub fn masked_command(&self, words: &[String]) -> Vec<String> {
        let mask = |(option, word): (&str, &str)| {
            let is_compared = MACHINE_OPTIONS.contains(&option);
            let named = if is_compared { Vec::new() } else { self.named_in(word) };
            masked(word, in_argument(option, word).into_iter().chain(named))
        };
        words.iter().take(1).cloned().chain(arguments(words).map(mask)).collect()
    }

    /// A launcher's command as one line, with no value that it assigns or takes from a variable.
    pub fn masked_launcher(&self, words: &[String]) -> String {
        let values = Vec::from_iter(self.variables.iter().map(|(_, value)| value.clone()));
        let mask = |(option, word): (&str, &str)| {
            let spans = in_launcher_word(word).into_iter().chain(in_argument(option, word));
            masked(word, spans.chain(occurrences(word, &values)))
        };
        let line = Vec::from_iter(words.iter().take(1).cloned().chain(arguments(words).map(mask)));
        let line = line.join(" ");
        masked(&line, in_text(&line))
    }

    /// The workload's command names what was measured, so only sure secrets are taken out of it.
    pub fn masked_workload(&self, command: &str) -> String {
        masked(command, in_urls(command).chain(self.named_in(command)))
    }

    fn named_in(&self, text: &str) -> Vec<Span> {
        let mut spans = occurrences(text, &self.named);
        spans.retain(|span| span.bytes.len() >= DISTINCT_LENGTH);
        spans
    }

    /// What to hide in any output, given the commands of QEMU and of its launcher.
    pub(super) fn needles(&self, qemu: &[String], launcher: &[String]) -> Vec<Needle> {
        let mut needles = Vec::from_iter(self.named.iter().map(|value| Needle::whole(value)));
        for (option, word) in arguments(qemu) {
            needles.extend(self.needles_of(word, in_argument(option, word)));
        }
        for word in launcher {
            needles.extend(self.needles_of(word, in_text(word)));
        }
        needles
    }

    /// The spans of a text are hidden where all of it is quoted, and each also after its key. One that
    /// is a secret, comes from a variable or looks generated is hidden wherever it stands.
    pub(super) fn needles_of(&self, text: &str, spans: Vec<Span>) -> Vec<Needle> {
        let mut needles = Vec::new();
        for Span { bytes, is_certain } in &spans {
            let (before, value) = (&text[..bytes.start], &text[bytes.clone()]);
            let key = before.rsplit([' ', ',']).next().unwrap_or_default();
            if key.ends_with('=') {
                needles.push(Needle::from(key.len(), [key, value].concat().as_bytes()));
            }
            let taken =
                self.variables.iter().map(|(_, it)| it).filter(|it| {
                    it.len() >= DISTINCT_LENGTH && value.contains(*it) || *it == value
                });
            needles.extend(taken.map(|it| Needle::whole(it)));
            if *is_certain && value.len() >= SHORTEST_SECRET || looks_generated(value) {
                let from_json = serde_json::from_str(&format!("\"{value}\"")).unwrap_or_default();
                let spellings = [value.into(), value.replace(",,", ","), from_json];
                needles.extend(spellings.iter().map(|it| Needle::whole(it)));
            }
        }
        let hidden = Vec::from_iter(spans.into_iter().map(|span| span.bytes));
        let is_all_hidden = hidden.iter().any(|part| part.len() == text.len());
        if !hidden.is_empty() && !is_all_hidden {
            needles.push(Needle { text: text.into(), hidden });
        }
        needles
    }
}

/// Each word after the program, and the option whose value it is, or else an empty name.
fn arguments(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    words.windows(2).map(|pair| {
        let option = pair[0].strip_prefix('-').unwrap_or_default();
        (option.trim_start_matches('-'), pair[1].as_str())
    })
}

fn looks_generated(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    let least = if is_mixed { GENERATED_LENGTH / 2 } else { GENERATED_LENGTH };
    value.len() >= least && !value.starts_with('/')
}
