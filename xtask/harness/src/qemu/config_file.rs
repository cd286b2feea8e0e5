//! The files of `-readconfig`, as the options that they stand for.

use qperf_analyzer::internal::text::read_text;

use super::CommandLine;
use super::command::option_name;
use super::options::Settings;
use super::scratch::Scratch;
use crate::error::Error;

const MAX_BYTES: u64 = 1 << 20;

/// The name of an option, and its value.
type Section = (String, Settings);

impl CommandLine {
    /// A command to look things up in, and not to run.
    pub(super) fn with_config_files(&self) -> Self {
        let sections = self.values("readconfig").flat_map(|file| self.sections_of(file));
        let mut whole = self.clone();
        whole.arguments.extend(sections.flat_map(|(name, it)| [format!("-{name}"), it.text()]));
        whole
    }

    /// Whether it adds a device whose name starts so.
    pub(super) fn has_device(&self, start: &str) -> bool {
        let is_named = |it: Settings| it.kind("driver").is_some_and(|name| name.starts_with(start));
        self.with_config_files().values("device").map(Settings::parse).any(is_named)
    }

    /// Lets `edit` change each use of an option. A file that has a changed one is replaced by a copy.
    pub(super) fn edit_settings(
        &mut self,
        option: &str,
        scratch: &Scratch,
        edit: impl Fn(&mut Settings),
    ) -> Result<(), Error> {
        let changes = |settings: &mut Settings| {
            let before = settings.clone();
            edit(settings);
            *settings != before
        };
        for index in 1..self.arguments.len() {
            let (name, value) = (option_name(&self.arguments[index - 1]), &self.arguments[index]);
            if name == Some(option) {
                let mut settings = Settings::parse(value);
                if changes(&mut settings) {
                    self.arguments[index] = settings.text();
                }
            } else if name == Some("readconfig") {
                let (mut sections, mut is_changed) = (self.sections_of(value), false);
                for (_, settings) in sections.iter_mut().filter(|it| it.0 == option) {
                    is_changed |= changes(settings);
                }
                if is_changed {
                    let text = String::from_iter(sections.iter().map(section_text));
                    let copy = scratch.write(&format!("config{index}"), text.as_bytes())?;
                    self.arguments[index] = copy.display().to_string();
                }
            }
        }
        Ok(())
    }

    /// QEMU reports a file that cannot be read.
    fn sections_of(&self, file: &str) -> Vec<Section> {
        let text = read_text(&self.folder().join(file), MAX_BYTES);
        text.into_iter().flat_map(|text| sections(&text)).collect()
    }
}

/// A section is `[GROUP "ID"]`, or has no id, and its lines are `KEY = "VALUE"`.
fn sections(text: &str) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    let quoted = |text: &str| text.split('"').nth(1).map(str::to_owned);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            let (group, mut settings) = (heading.split([' ', ']']).next(), Settings::default());
            quoted(heading).into_iter().for_each(|id| settings.set("id", &id));
            sections.push((group.unwrap_or_default().into(), settings));
        } else if let Some((key, value)) = line.split_once('=')
            && let Some((value, (_, settings))) = quoted(value).zip(sections.last_mut())
        {
            settings.set(key.trim(), &value);
        }
    }
    sections
}

fn section_text((group, settings): &Section) -> String {
    let id = settings.get("id").map(|id| format!(" \"{id}\"")).unwrap_or_default();
    let keys = settings.keys().filter(|&key| key != "id");
    let lines = keys.map(|key| format!("{key} = \"{}\"\n", settings.get(key).unwrap_or_default()));
    format!("[{group}{id}]\n{}", String::from_iter(lines))
}
