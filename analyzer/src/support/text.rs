//! Formats names, numbers and tables for people to read.

use std::borrow::Cow;

use itertools::Itertools;

/// Escapes characters that would act on a terminal, end a line, or make XML invalid.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let spell = |c: char| if is_active(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// Up to three of `names` that `wanted` may be a misspelling of, the most similar first.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let similarity =
        |name: &str| strsim::normalized_damerau_levenshtein(&wanted, &name.to_lowercase());
    // A kernel's symbol may only contain the name in its source: `kmalloc` is `__kmalloc_noprof`.
    let as_part = |name: &str| {
        let is_part = wanted.len() > 3 && name.to_lowercase().contains(&wanted);
        if is_part { 0.55 + 0.4 * wanted.len() as f64 / name.len() as f64 } else { 0.0 }
    };
    let score = |name: &str| {
        let last = name.rsplit("::").next().unwrap_or(name);
        similarity(name).max(similarity(last)).max(as_part(last))
    };
    let near = names.into_iter().map(|name| (score(name), name)).filter(|it| it.0 >= 0.55);
    let best_first = near.sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    best_first.take(3).map(|(_, name)| name).collect()
}

/// `part` as a percentage of `whole`, to four decimals, or zero if `whole` is zero.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 * 1e6 / whole as f64).round() / 1e4 }
}

/// The percentage as text, such as `12.5%`.
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// Writes a small number in decimal, and a large one, which is likely an address, in hexadecimal.
pub fn number_or_address(value: u64) -> String {
    if value < 1 << 24 { value.to_string() } else { format!("{value:#x}") }
}

/// Nanoseconds in the unit that suits them.
pub fn duration(nanos: u64) -> String {
    match nanos {
        0..1000 => format!("{nanos} ns"),
        1000..1_000_000 => format!("{:.1} µs", nanos as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s", nanos as f64 / 1e9),
    }
}

/// The number with commas between thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A source position without the file's folder, such as `sched.c:42`.
pub fn file_and_line(file: &str, line: u32) -> String {
    format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))
}

/// A terminal table after a blank line, or nothing if there are no rows. The last column is text, and
/// the others are figures, which are aligned to the right.
pub fn columns<const COUNT: usize>(
    heading: [&str; COUNT],
    rows: impl IntoIterator<Item = [String; COUNT]>,
) -> String {
    text_columns(
        [heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect(),
        COUNT - 1,
    )
}

/// The same for a heading and its rows, of which this many columns are figures and the rest are text.
pub fn text_columns(rows: Vec<Vec<String>>, figures: usize) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = (0..rows[0].len()).filter_map(width).collect_vec();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                match column < figures {
                    true => format!("  {cell:>width$}"),
                    false => format!("  {cell:<width$}"),
                }
            });
        format!("\n{}", String::from_iter(cells).trim_end())
    };
    if rows.len() > 1 { String::from_iter(rows.iter().map(line)) + "\n" } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn active_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\né\u{202e}"), r"a\u{1b}[2J\né\u{202e}");
    }
}
