//! Splits a command's console output into lines, and remembers the latest text that may be the shell's
//! prompt. A prompt that a line editor only redraws is ignored.

use std::mem;

use regex::bytes::regex;

/// How many bytes of a console line are stored. The rest is dropped.
const LONGEST_LINE: usize = 4096 + 400;
/// How many of the latest invisible bytes are stored, to recognize an escape sequence that erases.
const LONGEST_ERASURE: usize = 16;

/// A place where the console has the text of the prompt. A command may have printed that text too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PromptMatch {
    /// The console's length at the prompt's last byte.
    pub end: u64,
    /// The time at which the prompt was seen.
    pub at: u64,
}

#[derive(Default)]
pub struct Output {
    pub last_prompt: Option<PromptMatch>,
    /// A newline has followed `last_prompt`, and the prompt was not painted again.
    pub newline_followed: bool,
    /// The shell paints its prompt again at each key, and keys were pressed.
    pub is_redrawing: bool,
    /// The visible text since the last newline, carriage return or prompt.
    line: Vec<u8>,
    hidden: Vec<u8>,
    line_has_prompt: bool,
    /// The prompt on this line was erased, so the next prompt is a repaint.
    is_erased: bool,
    /// A carriage return has followed the prompt on this line.
    has_returned_carriage: bool,
    /// The value to restore to `last_prompt` if the latest match turns out to be part of a kernel log line.
    before_log_line: Option<Option<PromptMatch>>,
}

impl Output {
    /// Takes an invisible byte. Returns the line that the byte ends.
    pub fn read_hidden(&mut self, byte: u8) -> Option<String> {
        self.hidden.push(byte);
        self.hidden.drain(..self.hidden.len().saturating_sub(LONGEST_ERASURE));
        // Zephyr's shell erases its prompt in this way before a log message, and paints it afterwards.
        let erasure = regex!(r"(?-u)\x1b\[\d+D\x1b\[J$");
        self.is_erased |= byte == b'J' && self.line_has_prompt && erasure.is_match(&self.hidden);
        self.has_returned_carriage |= byte == b'\r' && self.line_has_prompt;
        (byte == b'\r').then(|| self.end_line())
    }

    /// Takes a visible byte that completes no prompt. Returns the line that the byte ends.
    pub fn read(&mut self, byte: u8) -> Option<String> {
        self.hidden.clear();
        if byte == b'\n' {
            self.newline_followed = true;
            (self.line_has_prompt, self.has_returned_carriage) = (false, false);
            return Some(self.end_line());
        }
        if self.line.len() < LONGEST_LINE {
            self.line.push(byte);
        }
        None
    }

    /// Takes the byte that completes the prompt's text. The match is ignored if it is a part of the
    /// echo of `question` or of the reply, as the prompt `$` is of `echo qperf $?`.
    pub fn read_prompt(&mut self, byte: u8, found: PromptMatch, question: &str) {
        const ENOUGH_TO_TELL: usize = 6;
        self.read(byte);
        let tail = self.line.windows(ENOUGH_TO_TELL).next_back();
        let words = Vec::from_iter(question.split_whitespace()).join(" ");
        let holds_tail =
            |text: &str| text.as_bytes().windows(ENOUGH_TO_TELL).any(|it| Some(it) == tail);
        if holds_tail(question) || holds_tail(&words) {
            return;
        }
        let has_returned_carriage = mem::take(&mut self.has_returned_carriage);
        let is_repaint =
            mem::take(&mut self.is_erased) || has_returned_carriage && self.is_redrawing;
        if regex!(r"(?-u)^ *\[ *\d+\.\d+\]").is_match(&self.line) {
            self.before_log_line.get_or_insert(self.last_prompt);
        }
        if !is_repaint {
            self.last_prompt = Some(found);
        }
        (self.newline_followed, self.line_has_prompt) = (false, true);
        self.line.clear();
    }

    fn end_line(&mut self) -> String {
        let line = String::from_utf8_lossy(&mem::take(&mut self.line)).trim().to_owned();
        // The log line went on after the prompt's text, so that text was no prompt, unless the question's
        // echo is what followed.
        if let Some(earlier) = self.before_log_line.take()
            && !line.ends_with("$?")
        {
            self.last_prompt = earlier;
        }
        line
    }
}
