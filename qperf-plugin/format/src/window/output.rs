//! Picks the text that the workload printed out of a run's console log.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::echoes::Echoes;
use super::search::Window;
use super::spec::PromptReturn;
use crate::console::VisibleText;

impl Window {
    /// The visible text of the workload and of its typed command, without the echo of any command.
    /// A run without phases gives its whole console.
    pub fn output(&self, console: &Path) -> io::Result<Vec<u8>> {
        let typing = self.spec.typing.as_ref();
        let starts =
            [self.start.as_ref().map(|it| it.console), typing.and_then(|it| it.entered_at())];
        let start = starts.into_iter().flatten().min().unwrap_or(0);
        let (prompt_end, prompt) = match typing.map(|it| (it.returned, &it.prompt)) {
            Some((PromptReturn::At(end), prompt)) => (end, VisibleText::of(prompt.as_bytes())),
            _ => (0, Vec::new()),
        };
        let end = self.stop.as_ref().map_or(u64::MAX, |stop| stop.console.max(prompt_end));

        let log = File::open(console)?;
        let (mut visible, mut echoes, mut text) =
            (VisibleText::default(), Echoes::default(), Vec::new());
        for (byte, length) in BufReader::new(log).take(end).bytes().zip(1..) {
            let byte = byte?;
            if visible.shows(byte) && !echoes.is_echo(&self.spec, byte, length) && length > start {
                text.push(byte);
            }
            if length == prompt_end {
                text.truncate(text.len().saturating_sub(prompt.len()));
            }
        }
        Ok(text)
    }
}
