//! Folded stacks: `root;caller;leaf weight` on each line.

use std::collections::BTreeMap;

use crate::query::View;

impl View<'_> {
    /// One sorted line per distinct stack, root first, with its weight in the profile's unit.
    pub fn folded(&self) -> String {
        self.folded_stacks().iter().map(|(stack, weight)| format!("{stack} {weight}\n")).collect()
    }

    pub(crate) fn folded_stacks(&self) -> BTreeMap<String, u64> {
        let sites = &self.profile.sites;
        let names: Vec<_> =
            (0..sites.function_count() as u32).map(|id| folded_name(sites.label(id))).collect();
        let mut lines = BTreeMap::new();
        for ((group, functions), weight) in self.function_stacks() {
            let frames = group.iter().chain(functions.iter().map(|&id| &names[id as usize]));
            *lines.entry(frames.map(String::as_str).collect::<Vec<_>>().join(";")).or_default() +=
                weight;
        }
        lines
    }
}

/// Makes a name safe for the format, which has no escapes. A `;` would split the frame, a number after a space would be read
/// as a second weight, and a line that starts with `# ` is a comment.
pub(crate) fn folded_name(name: &str) -> String {
    let name = name.trim().replace(';', ":");
    let is_number = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let name = match name.rsplit_once(' ') {
        Some((head, tail)) if is_number(tail) => format!("{head}_{tail}"),
        _ => name,
    };
    name.strip_prefix("# ").map(|rest| format!("#_{rest}")).unwrap_or(name)
}
