//! Reads and writes the files of `-readconfig`. Each section stands for one option: it starts with
//! `[OPTION]` or `[OPTION "ID"]`, and its lines are `KEY = "VALUE"`.

use super::settings::{Settings, plain_text};

/// The name of an option, and its value.
pub type Section = (String, Settings);

pub fn parse(text: &str) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let (key, value) = match line.strip_prefix('[') {
            Some(heading) => {
                let option = heading.split([' ', ']']).next().unwrap_or_default();
                sections.push((option.into(), Settings::default()));
                ("id", heading)
            }
            None => line.split_once('=').unwrap_or_default(),
        };
        if let Some((quoted, (_, settings))) = value.split('"').nth(1).zip(sections.last_mut()) {
            settings.set(key.trim(), quoted);
        }
    }
    sections
}

pub fn section_text((option, settings): &Section) -> String {
    let id = settings.get("id").map(|id| format!(" \"{id}\"")).unwrap_or_default();
    let others = settings.pairs.iter().filter(|(key, _)| key != "id");
    let lines = others.map(|(key, value)| format!("{key} = \"{}\"\n", plain_text(value)));
    format!("[{option}{id}]\n{}", String::from_iter(lines))
}
