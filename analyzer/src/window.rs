//! Feeds a [`Window`], which finds the workload's start and stop, with a run's console text and
//! its *marks*: the records of the guest reaching a hook or a watched function.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use qperf_format::phase::Phase;
use qperf_format::recording::{Mark, Reader, Record};
pub use qperf_format::window::{
    Boundary, Echo, Echoes, PromptReturn, Trigger, Typing, Window, WindowSpec, Workload,
};

use crate::line_patterns::line_patterns;
use crate::support::Error;

/// The most console text that one step reads, so that a flood of output cannot stall the caller.
const STEP_BYTES: u64 = 256 << 10;

/// Reads the console log and the recording incrementally, since both may still be growing.
pub struct WindowScanner {
    pub window: Window,
    /// Every mark so far, for `scan_again`.
    marks: Vec<Mark>,
    console: Option<(PathBuf, File)>,
    recording: Option<PathBuf>,
    reader: Option<Reader<File>>,
}

impl WindowScanner {
    pub fn new(
        spec: WindowSpec,
        recording: Option<&Path>,
        console: Option<&Path>,
    ) -> Result<Self, Error> {
        let open = |path: &Path| {
            File::open(path).map(|file| (path.into(), file)).map_err(Error::reading(path))
        };
        let lines = line_patterns(&spec)?.map(Arc::new);
        Ok(Self {
            window: Window::new(spec).with_lines(lines),
            marks: Vec::new(),
            console: console.map(open).transpose()?,
            recording: recording.map(PathBuf::from),
            reader: None,
        })
    }

    /// The window of a run that has ended, whose marks are already read.
    pub fn scan(spec: WindowSpec, marks: &[Mark], console: Option<&Path>) -> Result<Window, Error> {
        let mut scanner = Self::new(spec, None, console)?;
        marks.iter().for_each(|mark| scanner.window.add_mark(mark.clone()));
        while !scanner.step()?.is_empty() {}
        scanner.window.finish();
        Ok(scanner.window)
    }

    /// Scans from the start, which gives the boundaries that the reports will have. The first scan can
    /// differ, as the harness learns which text was echo or a prompt only after that text was scanned.
    pub fn scan_again(&self) -> Result<Window, Error> {
        let console = self.console.as_ref().map(|(path, _)| path.as_path());
        Self::scan(self.window.spec.clone(), &self.marks, console)
    }

    /// Reads the new text and marks, and returns the new console bytes.
    pub fn step(&mut self) -> Result<Vec<u8>, Error> {
        let mut text = Vec::new();
        if let Some((path, file)) = &mut self.console {
            file.take(STEP_BYTES).read_to_end(&mut text).map_err(Error::reading(path))?;
        }
        // A mark is stored before the console text that follows it, so this order misses no mark.
        self.read_marks()?;
        self.window.add_text(&text, |_| {});
        Ok(text)
    }

    fn read_marks(&mut self) -> Result<(), Error> {
        let Some(path) = &self.recording else { return Ok(()) };
        // Until QEMU has loaded the plugin, there is no recording.
        if self.reader.is_none() {
            self.reader = File::open(path).ok().and_then(|file| Reader::open(file).ok());
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        while let Some(record) = reader.next_record().map_err(Error::reading(path))? {
            if let Record::Mark(mark) = record {
                self.window.add_mark(mark.clone());
                self.marks.push(mark);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stored_without_a_proof_of_its_prompt_stops_at_the_first_match() {
        let stored: Typing = serde_json::from_str(r#"{"prompt": "", "command": ""}"#).unwrap();
        assert_eq!(stored.returned, PromptReturn::FirstSighting);
    }
}
