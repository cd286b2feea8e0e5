//! Parsers for the values of flags. An error says what to write instead.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qperf_analyzer::internal::run::{Workload, line_regex};
use qperf_format::console::VisibleText;
use regex::bytes::{Regex, RegexBuilder};

/// The longest text to type or to look for. It fits into the line buffer of a guest's tty.
pub const MAX_TEXT_BYTES: usize = 4000;
const MAX_SECONDS: f64 = 1e9;
const MAX_SCHEDULES: u32 = 100;
/// The gate adds runs until it is sure, and a recording makes one.
pub const AUTO_SCHEDULES: u32 = 0;

/// Accepts the name of any of `values`, and lists the names in the help.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    values: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.map(name))
        .map(move |text| values.into_iter().find(|&it| name(it) == text).expect("a listed name"))
}

/// A number of schedules, or [`AUTO_SCHEDULES`] for `auto`.
pub fn schedule_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=MAX_SCHEDULES).contains(count));
    let auto = (text == "auto").then_some(AUTO_SCHEDULES);
    count.or(auto).ok_or(format!("write auto, or a number in 1..={MAX_SCHEDULES}"))
}

/// Text to look for in the console. Colours and carriage returns do not count towards its length.
pub fn console_text(text: &str) -> Result<String, String> {
    match VisibleText::of(text.as_bytes()).len() {
        1..=MAX_TEXT_BYTES => Ok(text.into()),
        _ => Err(format!("give from 1 to {MAX_TEXT_BYTES} bytes of visible text")),
    }
}

/// A command to type at the guest's shell.
pub fn shell_line(text: &str) -> Result<String, String> {
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains(['\r', '\n']) {
        return Err("give one line; join several commands with ';'".into());
    }
    console_text(line)
}

/// A pattern in which `^` and `$` match at each line's ends, as they do for `--fail-on`.
pub fn output_pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).multi_line(true).build()
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 2.5")
}

/// A span of the guest's time.
pub fn guest_time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text)
        .ok()
        .filter(|it| !it.is_zero() && it.as_secs_f64() < MAX_SECONDS);
    time.ok_or("write a time with its unit, such as 2s, 1.5ms or 200us")
}

/// A pattern for the lines that start or stop benchmarks.
pub fn line_pattern(text: &str) -> Result<String, String> {
    line_regex(text).map(|_| text.into())
}

/// An entry of the table `workloads`, as `NAME=COMMAND`.
pub fn workload(text: &str) -> Result<Workload, String> {
    let entry = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, command) =
        entry.ok_or("write a table of names and commands, under [case.NAME.workloads]")?;
    Ok(Workload { name: name.into(), command: shell_line(command)?, ..Workload::default() })
}
