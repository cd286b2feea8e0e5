//! Reads what apt prints.

/// The value of the first `name: value` line in apt's output.
pub(super) fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = record.lines().map(str::trim_start);
    lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
