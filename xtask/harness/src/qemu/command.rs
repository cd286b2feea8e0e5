//! A command that starts QEMU, and the ways to look up and change its options. An option is named
//! without its dash, as [`QemuOption::name`] has it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use qperf_analyzer::internal::text::read_text;
use qperf_format::arch::Arch;

use super::scratch::Scratch;
use crate::error::Error;
use crate::job::Surroundings;
use qperf_analyzer::internal::qemu_options::config_file::{self, Section, section_text};
use qperf_analyzer::internal::qemu_options::{QemuOption, Settings, options, split_settings};

/// How many backing files of a disk image are followed, so that a cycle cannot loop forever.
const LONGEST_BACKING_CHAIN: usize = 32;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
    /// The folder and environment to run in: a launcher's, or those for another commit's work tree.
    pub surroundings: Option<Surroundings>,
}

impl CommandLine {
    pub fn of_words(words: &[String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        Some(Self { program: program.clone(), arguments: arguments.into(), surroundings: None })
    }

    /// The same command, to be run in another folder but with the same QEMU.
    pub fn within(mut self, surroundings: Option<&Surroundings>) -> Self {
        if surroundings.is_some() && self.program.contains('/') {
            let absolute = std::path::absolute(&self.program);
            self.program = absolute.map_or(self.program, |path| path.display().to_string());
        }
        Self { surroundings: surroundings.cloned(), ..self }
    }

    pub fn words(&self) -> Vec<String> {
        [std::slice::from_ref(&self.program), &self.arguments].concat()
    }

    /// The architecture that the program's name stands for.
    pub fn arch(&self) -> Option<&'static Arch> {
        Arch::of_qemu_target(self.program.rsplit_once("qemu-system-")?.1)
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        options(&self.arguments).any(|option| names.contains(&option.name))
    }

    /// Each use of an option, in order.
    pub(super) fn uses<'a>(&'a self, name: &'a str) -> impl Iterator<Item = QemuOption<'a>> {
        options(&self.arguments).filter(move |option| option.name == name)
    }

    /// The settings of each use of an option.
    pub(super) fn settings<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Settings> {
        self.uses(name).map(|option| option.settings())
    }

    /// Whether the command or a `-readconfig` file adds a device whose name starts with `prefix`.
    pub(super) fn has_device(&self, prefix: &str) -> bool {
        let is_named = |it: Settings| it.get("driver").is_some_and(|name| name.starts_with(prefix));
        self.with_config_files().settings("device").any(is_named)
    }

    /// A copy that also has the options of its `-readconfig` files. It is for look-ups, not to be run.
    pub(super) fn with_config_files(&self) -> Self {
        let sections = self.uses("readconfig").flat_map(|file| self.read_config(file.value));
        let mut whole = self.clone();
        whole.arguments.extend(sections.flat_map(|(name, it)| [format!("-{name}"), it.text()]));
        whole
    }

    /// Repeats the vCPUs and the clocks of each `-readconfig` file as options that follow the file's
    /// name. QEMU merges the uses of these options, so nothing changes for it. The stored command,
    /// from which the conditions of a run are read, then has them.
    pub(super) fn spell_out_config_files(&mut self) {
        let mut arguments = Vec::new();
        for option in options(&self.arguments) {
            arguments.extend_from_slice(option.words);
            let file = (option.name == "readconfig").then_some(option.value);
            for (section, settings) in file.map(|it| self.read_config(it)).unwrap_or_default() {
                let name = section.trim_end_matches("-opts");
                if ["smp", "icount", "rtc"].contains(&name) {
                    arguments.extend([format!("-{name}"), settings.text()]);
                }
            }
        }
        self.arguments = arguments;
    }

    /// Parses a `-readconfig` file. An unreadable file counts as empty, and is left for QEMU to report.
    fn read_config(&self, file: &str) -> Vec<Section> {
        let text = read_text(&self.folder().join(file), MAX_CONFIG_BYTES);
        config_file::parse(&text.unwrap_or_default())
    }

    pub fn add(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
    }

    /// Removes each option that passes the test, together with its value.
    pub(super) fn remove(&mut self, test: impl Fn(&QemuOption) -> bool) {
        let kept = options(&self.arguments).filter(|option| !test(option));
        self.arguments = kept.flat_map(|option| option.words).cloned().collect();
    }

    /// Replaces the value of each use of an option for which `edit` gives a new value.
    pub(super) fn edit_values(&mut self, name: &str, edit: impl Fn(&QemuOption) -> Option<String>) {
        for option in self.clone().uses(name).filter(|option| option.words.len() == 2) {
            if let Some(value) = edit(&option) {
                self.arguments[option.last_index] = value;
            }
        }
    }

    /// Lets `edit` change the settings of each use of an option. Other uses keep their spelling.
    pub(super) fn edit_settings(&mut self, name: &str, edit: impl Fn(&mut Settings)) {
        self.edit_values(name, |option| {
            let mut settings = option.settings();
            edit(&mut settings);
            (settings != option.settings()).then(|| settings.text())
        });
    }

    /// Edits an option in the `-readconfig` files too. A file that changes is replaced by a copy.
    pub(super) fn edit_settings_everywhere(
        &mut self,
        name: &str,
        scratch: &Scratch,
        edit: impl Fn(&mut Settings),
    ) -> Result<(), Error> {
        self.edit_settings(name, &edit);
        for QemuOption { value: file, last_index, .. } in self.clone().uses("readconfig") {
            let original = self.read_config(file);
            let mut sections = original.clone();
            sections.iter_mut().filter(|it| it.0 == name).for_each(|it| edit(&mut it.1));
            if sections != original {
                let text = String::from_iter(sections.iter().map(section_text));
                let copy = scratch.write(&format!("config{last_index}"), text.as_bytes())?;
                self.arguments[last_index] = copy.display().to_string();
            }
        }
        Ok(())
    }

    /// The files that QEMU loads into the guest's memory.
    pub fn booted_files(&self) -> Vec<PathBuf> {
        let path = |file: &str| self.folder().join(file);
        let whole = self.with_config_files();
        let loaders = whole.settings("device").filter(|it| it.get("driver") == Some("loader"));
        let loaded = loaders.filter_map(|loader| loader.get("file").map(path));
        // `-kernel` and `-bios` are short for settings of the machine.
        let files_of = |name, key| {
            let set = whole.settings("machine").filter_map(move |it| it.get(key).map(path));
            self.uses(name).map(|option| path(option.value)).chain(set)
        };
        files_of("kernel", "kernel").chain(loaded).chain(files_of("bios", "firmware")).collect()
    }

    /// Every file that the command or its `-readconfig` files name, and the backing files of disks.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for option in options(&self.with_config_files().arguments) {
            let mut names = vec![option.value.to_owned()];
            for (_, value) in split_settings(option.value) {
                // A value can hold further settings, as in `file=json:{"filename":"disk.img"}`.
                let value = value.as_str().replace(",,", ",");
                names.extend(value.split(['=', '"']).chain([&*value]).map(String::from));
            }
            files.extend(names.iter().map(|it| self.folder().join(it)).filter(|it| it.is_file()));
        }
        files.dedup();
        let chain = |file| std::iter::successors(Some(file), |it: &PathBuf| backing_file(it));
        files.into_iter().flat_map(|file| chain(file).take(LONGEST_BACKING_CHAIN)).collect()
    }

    /// The folder in which the command's relative paths start.
    pub(super) fn folder(&self) -> &Path {
        self.surroundings.as_ref().map_or(Path::new(""), |it| &it.folder)
    }
}

/// A qcow2 header has the offset of its backing file's name at byte 8, and its length at byte 16.
fn backing_file(image: &Path) -> Option<PathBuf> {
    let (file, mut header) = (File::open(image).ok()?, [0; 20]);
    if file.read_exact_at(&mut header, 0).is_err() || !header.starts_with(b"QFI\xfb") {
        return None;
    }
    let mut name = vec![0; u16::from_be_bytes([header[18], header[19]]).into()];
    file.read_exact_at(&mut name, u64::from_be_bytes(header[8..16].try_into().ok()?)).ok()?;
    Some(image.parent()?.join(str::from_utf8(&name).ok()?)).filter(|path| path.is_file())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::job::GuestFlags;

    pub fn command(line: &str) -> CommandLine {
        let words: Vec<_> =
            format!("qemu-system-x86_64 {line}").split_whitespace().map(str::to_owned).collect();
        CommandLine::of_words(&words).unwrap().completed(&GuestFlags::default())
    }

    #[test]
    fn smp_replaces_the_commands_own() {
        let flags = GuestFlags { smp: Some(3), ..GuestFlags::default() };
        let line = command("-smp sockets=2,cores=2 -nographic --smp 1").completed(&flags);
        assert_eq!(line.arguments, ["-nographic", "-smp", "3"]);
    }

    #[test]
    fn the_vcpus_and_clocks_of_a_config_file_follow_its_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "[smp-opts]\ncpus = \"2\"\n[memory]\nsize = \"64\"\n[icount]\nshift = \"3\"\n";
        std::fs::write(&file, text).unwrap();
        let mut line = command(&format!("-readconfig {} -nographic", file.path().display()));
        line.make_fit().unwrap();
        assert_eq!(line.arguments[2..].join(" "), "-smp cpus=2 -icount shift=3 -nographic");
    }

    #[test]
    fn a_console_is_added_only_where_there_is_none() {
        assert_eq!(command("-m 1G").arguments, ["-m", "1G", "-serial", "stdio"]);
        for line in ["-nographic", "-serial mon:stdio", "-chardev stdio,id=c", "-serial null"] {
            assert_eq!(command(line).arguments.join(" "), line);
        }
    }

    #[test]
    fn a_file_is_found_in_every_spelling() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a,b");
        std::fs::write(&file, "").unwrap();
        let (plain, doubled) = (file.display(), crate::qemu::option_value(&file));
        for line in [
            format!("--kernel {plain}"),
            format!("-M virt,kernel={doubled}"),
            format!("-machine firmware={doubled}"),
            format!("-device loader,file={doubled}"),
            format!("-device file={doubled},driver=loader"),
            format!(r#"-device {{"driver":"loader","file":"{plain}"}}"#),
        ] {
            assert_eq!(command(&line).booted_files(), [file.as_path()], "{line}");
            assert_eq!(command(&line).named_files(), [file.as_path()], "{line}");
        }
    }
}
