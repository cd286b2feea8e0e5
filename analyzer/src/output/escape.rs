//! Escapes names and messages for Markdown.

use crate::support::printable;

/// A code span that is safe in a table cell.
pub fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", printable(text).replace('|', "\\|"))
}

/// Plain text in which nothing acts as markup, or as a mention on a pull request.
pub fn prose(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>&|~$@#".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escaped).collect()
}
