//! Masks a job's secrets, such as typed passwords, in what a run shows and what it leaves in its folder.

use std::fs::File;
use std::path::Path;

use qperf_analyzer::internal::run::{CONSOLE_FILE, Run, WindowSpec};
use regex::{Captures, regex};

use crate::error::Error;
use crate::job::secrets::Masker;
use crate::qemu::Link;
use crate::store::QEMU_LOG;
use crate::supervise::Observer;

/// Masks the logs of a run, once nothing writes to them any more.
pub fn mask_logs(masker: &Masker, folder: &Path, window: &WindowSpec) -> Result<(), Error> {
    for (name, window) in [(CONSOLE_FILE, window), (QEMU_LOG, &WindowSpec::default())] {
        let path = folder.join(name);
        if path.exists() {
            masker.log(&path, window).map_err(Error::file("mask the secrets in", &path))?;
        }
    }
    Ok(())
}

/// Masks each text of a run that can quote a typed command or the console.
pub fn mask_run(masker: &Masker, run: &mut Run) {
    let texts = run.warnings.iter_mut().chain(&mut run.window.unentered);
    for text in texts.chain([&mut run.end.description]) {
        *text = mask_quotes(masker, text);
    }
    let workloads = run.window.workloads.iter_mut().map(|it| &mut it.command);
    for command in run.window.typing.iter_mut().map(|it| &mut it.command).chain(workloads) {
        *command = masker.environment.masked_workload(command);
    }
}

/// Masks only the quoted part of a message. A secret such as the password `guest` may also be a word in
/// qperf's own sentence, where masking it would give it away.
fn mask_quotes(masker: &Masker, message: &str) -> String {
    let masked = regex!(r#"(?s)".*""#).replace(message, |it: &Captures| masker.excerpt(&it[0]));
    // A truncated quote starts with the end of a word, in which a secret cannot be recognized.
    regex!(r#""…[^\s"]+"#).replace_all(&masked, "\"…").into()
}

/// Shows the console with its secrets masked, since a CI job's log is published too.
pub struct MaskedObserver<'a> {
    masker: &'a Masker,
    observer: &'a mut dyn Observer,
    is_typing: bool,
}

impl<'a> MaskedObserver<'a> {
    pub fn new(masker: &'a Masker, observer: &'a mut dyn Observer) -> Self {
        Self { masker, observer, is_typing: false }
    }
}

#[deny(clippy::missing_trait_methods)]
impl Observer for MaskedObserver<'_> {
    fn console_line(&mut self, line: &str) {
        self.observer.console_line(&self.masker.line(line, &mut self.is_typing));
    }

    fn progress(&mut self, activity: &str) {
        self.observer.progress(activity);
    }

    fn message(&mut self, text: &str) {
        self.observer.message(&mask_quotes(self.masker, text));
    }

    fn is_interrupted(&self) -> bool {
        self.observer.is_interrupted()
    }

    fn console_bytes(&mut self, bytes: &[u8]) {
        self.observer.console_bytes(bytes);
    }

    fn keyboard(&mut self, keyboard: File) {
        self.observer.keyboard(keyboard);
    }

    fn tick(&mut self, link: &mut Link) {
        self.observer.tick(link);
    }
}
