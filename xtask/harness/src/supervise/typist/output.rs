//! Follows the console after a command's Enter. It splits the output into lines, and keeps the latest
//! text that may be the shell's prompt, passing over a prompt that is only painted again.

use std::mem;

use regex::bytes::regex;

/// Only the start of a longer line is kept.
const LONGEST_LINE: usize = 4096 + 400;
/// This many of the latest invisible bytes are kept.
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
    pub is_buried: bool,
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
    /// The earlier `last_prompt`, while the latest match is in a kernel's log line and may be undone.
    before_log_line: Option<Option<PromptMatch>>,
}

impl Output {
    /// Takes a byte that does not show. Returns the line that the byte ends.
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
            (self.is_buried, self.line_has_prompt, self.has_returned_carriage) =
                (true, false, false);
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
        (self.is_buried, self.line_has_prompt) = (false, true);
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
