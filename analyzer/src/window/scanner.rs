//! Feeds a window from a console log and a recording, which may both still be growing.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use qperf_format::console::VisibleText;
use qperf_format::recording::{Mark, Reader, Record};

use super::search::Window;
use super::spec::WindowSpec;
use crate::support::Error;

/// The most console text taken in one step, so that a flood cannot starve the caller.
const STEP_BYTES: u64 = 256 << 10;

pub struct WindowScanner {
    pub window: Window,
    marks: Vec<Mark>,
    marks_fed: usize,
    console: Option<(PathBuf, File)>,
    scanned: u64,
    visible: VisibleText,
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
        Ok(Self {
            window: Window::new(spec),
            marks: Vec::new(),
            marks_fed: 0,
            console: console.map(open).transpose()?,
            scanned: 0,
            visible: VisibleText::default(),
            recording: recording.map(PathBuf::from),
            reader: None,
        })
    }

    /// How much of the console has been scanned.
    pub fn scanned(&self) -> u64 {
        self.scanned
    }

    /// The window of a run that has ended, whose marks are already read.
    pub fn scan(spec: WindowSpec, marks: &[Mark], console: Option<&Path>) -> Result<Window, Error> {
        let mut scanner = Self { marks: marks.into(), ..Self::new(spec, None, console)? };
        while !scanner.step()?.is_empty() {}
        scanner.feed_marks(u64::MAX);
        Ok(scanner.window)
    }

    /// The window as the reports will have it, now that all is known of what was typed.
    pub fn scan_again(&self) -> Result<Window, Error> {
        let console = self.console.as_ref().map(|(path, _)| path.as_path());
        Self::scan(self.window.spec.clone(), &self.marks, console)
    }

    /// Takes in what is new, and returns the new console bytes.
    pub fn step(&mut self) -> Result<Vec<u8>, Error> {
        let mut text = Vec::new();
        if let Some((path, file)) = &mut self.console {
            file.take(STEP_BYTES).read_to_end(&mut text).map_err(Error::reading(path))?;
        }
        // A mark is stored before the console text that follows it, so none is missed in this order.
        self.read_marks()?;
        for &byte in &text {
            self.feed_marks(self.scanned);
            self.scanned += 1;
            if self.visible.shows(byte) {
                self.window.console(byte, self.scanned);
            }
        }
        self.feed_marks(self.scanned);
        Ok(text)
    }

    fn feed_marks(&mut self, console: u64) {
        while let Some(mark) =
            self.marks.get(self.marks_fed).filter(|mark| mark.moment.console <= console)
        {
            self.window.mark(mark);
            self.marks_fed += 1;
        }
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
                self.marks.push(mark);
            }
        }
        Ok(())
    }
}
