//! Follows the console after a command's Enter, and keeps the latest text that may be the prompt.

use std::mem;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Only the start of a longer line is kept.
const LONGEST_PIECE: usize = 4096 + 400;
const LONGEST_ERASURE: usize = 16;

/// Zephyr's shell erases its prompt in this way before a log message, and paints it again afterwards.
static ERASURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\x1b\[\d+D\x1b\[J$").expect("a valid pattern"));
static LOG_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)^ *\[ *\d+\.\d+\]").expect("a valid pattern"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sighting {
    /// The console's length at its last byte.
    pub end: u64,
    pub at: u64,
}

#[derive(Default)]
pub struct Sightings {
    pub latest: Option<Sighting>,
    /// A newline has followed the latest sighting, and no repaint.
    pub is_buried: bool,
    /// The shell paints its prompt again at each key, and keys were pressed.
    pub is_redrawing: bool,
    /// The visible text since the last newline, carriage return or prompt.
    piece: Vec<u8>,
    hidden: Vec<u8>,
    line_has_prompt: bool,
    is_erased: bool,
    has_returned_carriage: bool,
    /// What was latest when a sighting came in the midst of a kernel's log line.
    before_log_line: Option<Option<Sighting>>,
}

impl Sightings {
    /// Takes a byte that does not show. Gives the piece of text that it ends.
    pub fn read_hidden(&mut self, byte: u8) -> Option<String> {
        self.hidden.push(byte);
        self.hidden.drain(..self.hidden.len().saturating_sub(LONGEST_ERASURE));
        self.is_erased |= byte == b'J' && self.line_has_prompt && ERASURE.is_match(&self.hidden);
        self.has_returned_carriage |= byte == b'\r' && self.line_has_prompt;
        (byte == b'\r').then(|| self.end_piece())
    }

    /// Takes a visible byte that completes no prompt. Gives the piece of text that it ends.
    pub fn read(&mut self, byte: u8) -> Option<String> {
        self.hidden.clear();
        if byte == b'\n' {
            (self.is_buried, self.line_has_prompt, self.has_returned_carriage) =
                (true, false, false);
            return Some(self.end_piece());
        }
        if self.piece.len() < LONGEST_PIECE {
            self.piece.push(byte);
        }
        None
    }

    /// Takes the byte that completes the prompt's text. `question` may be echoed, and hold that text.
    pub fn read_prompt(&mut self, byte: u8, sighting: Sighting, question: &str) {
        const ENOUGH_TO_TELL: usize = 6;
        self.read(byte);
        let tail = self.piece.windows(ENOUGH_TO_TELL).next_back();
        let words = Vec::from_iter(question.split_whitespace()).join(" ");
        let holds_tail =
            |text: &str| text.as_bytes().windows(ENOUGH_TO_TELL).any(|it| Some(it) == tail);
        if holds_tail(question) || holds_tail(&words) {
            return;
        }
        let has_returned_carriage = mem::take(&mut self.has_returned_carriage);
        let is_repaint =
            mem::take(&mut self.is_erased) || has_returned_carriage && self.is_redrawing;
        if LOG_LINE.is_match(&self.piece) {
            self.before_log_line.get_or_insert(self.latest);
        }
        if !is_repaint {
            self.latest = Some(sighting);
        }
        (self.is_buried, self.line_has_prompt) = (false, true);
        self.piece.clear();
    }

    fn end_piece(&mut self) -> String {
        let piece = String::from_utf8_lossy(&mem::take(&mut self.piece)).trim().to_owned();
        // The log line went on after the prompt's text, so that text was a part of it.
        if let Some(earlier) = self.before_log_line.take()
            && !piece.ends_with("$?")
        {
            self.latest = earlier;
        }
        piece
    }
}
