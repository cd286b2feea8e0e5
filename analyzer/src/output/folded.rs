//! Writes folded stacks, which have a line such as `root;caller;leaf 100` for each stack and its weight.

use crate::query::View;

impl View<'_> {
    /// One sorted line per distinct stack, root first, with its weight in the profile's unit.
    pub fn folded(&self) -> String {
        self.stacks(folded_name).folded_text(|_| true)
    }
}

/// Makes a name safe for the format, which has no escapes. A `;` would split the frame, a number
/// after a space would be read as a second weight, and a line that starts with `# ` is a comment.
pub(crate) fn folded_name(name: &str) -> String {
    let name = name.trim().replace(';', ":");
    let is_number = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let name = match name.rsplit_once(' ') {
        Some((head, tail)) if is_number(tail) => format!("{head}_{tail}"),
        _ => name,
    };
    name.strip_prefix("# ").map(|rest| format!("#_{rest}")).unwrap_or(name)
}
