//! The files of `-readconfig`, as the options that they stand for.

use qperf_analyzer::internal::text::read_text;

use super::CommandLine;

const MAX_BYTES: u64 = 1 << 20;

impl CommandLine {
    /// A command to look things up in, and not to run. QEMU reports a file that cannot be read.
    pub(super) fn with_config_files(&self) -> Self {
        let texts =
            self.values("readconfig").map(|it| read_text(&self.folder().join(it), MAX_BYTES));
        let mut whole = self.clone();
        whole.arguments.extend(texts.flatten().flat_map(|text| options(&text)));
        whole
    }
}

/// A section is `[GROUP "ID"]`, or has no id, and its lines are `KEY = "VALUE"`.
fn options(text: &str) -> Vec<String> {
    let mut sections = Vec::<(&str, Vec<String>)>::new();
    let setting =
        |key: &str, value: &str| format!("{}={}", key.trim(), value.trim().trim_matches('"'));
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[').and_then(|rest| rest.split(']').next()) {
            let (group, id) = heading.split_once(' ').unzip();
            sections
                .push((group.unwrap_or(heading), Vec::from_iter(id.map(|id| setting("id", id)))));
        } else if let Some(((key, value), (_, settings))) =
            line.split_once('=').zip(sections.last_mut())
        {
            settings.push(setting(key, value));
        }
    }
    sections
        .into_iter()
        .flat_map(|(group, settings)| [format!("-{group}"), settings.join(",")])
        .collect()
}
