//! Debian packages: installed on the system, or downloaded from any release and only unpacked.

mod mirror;
pub(crate) mod private;
pub(crate) mod system;

/// The value of the first `name: value` line in apt's output.
fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = record.lines().map(str::trim_start);
    lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
