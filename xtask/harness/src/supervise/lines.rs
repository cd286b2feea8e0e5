//! Splits console bytes into lines of visible text, in bounded memory.

use std::collections::VecDeque;

use qperf_format::console::VisibleText;

/// A line is split after this many bytes.
const LONGEST: usize = 4096;
/// How many of the last lines are kept for an error message.
const RECENT: usize = 5;

#[derive(Default)]
pub struct Lines {
    visible: VisibleText,
    partial: Vec<u8>,
    /// The last few lines that are not blank.
    pub recent: VecDeque<String>,
}

impl Lines {
    /// The lines that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for &byte in bytes {
            if !self.visible.shows(byte) {
                continue;
            }
            if byte != b'\n' {
                self.partial.push(byte);
            }
            if byte == b'\n' || self.partial.len() >= LONGEST {
                lines.push(self.end_line());
            }
        }
        lines
    }

    /// The line that is not complete yet.
    pub fn partial(&self) -> String {
        String::from_utf8_lossy(&self.partial).into_owned()
    }

    pub fn end_line(&mut self) -> String {
        let line = self.partial();
        self.partial.clear();
        if !line.trim().is_empty() {
            self.recent.push_back(line.clone());
            self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        }
        line
    }
}
