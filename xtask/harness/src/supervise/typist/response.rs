//! Tells from what a command printed that the shell could not run it.

use std::sync::LazyLock;

use qperf_analyzer::internal::text::printable;
use regex::Regex;

/// A command that prints more than this has run, whatever it says.
const LONGEST_REFUSAL: usize = 400;
const MOST_LINES: usize = 4;

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        "not found",
        "no such (file|command)",
        "exec [!-~]+ failed",
        "(unknown|unrecogni[sz]ed|invalid|bad) command",
        "permission denied",
        "(cannot|can't) execute",
        "exec format error",
        "error when executing",
        "syntax error",
    ];
    Regex::new(&format!("(?i-u){}", phrases.join("|"))).expect("a valid pattern")
});

/// What the console showed between a command's Enter and the next prompt.
pub struct Response {
    pub command: String,
    shown: Vec<u8>,
}

impl Response {
    pub fn to(command: String) -> Self {
        Self { command, shown: Vec::new() }
    }

    pub fn read(&mut self, byte: u8) {
        let is_leading = self.shown.is_empty() && byte == b'\n';
        if !is_leading && self.shown.len() <= self.longest() {
            self.shown.push(byte);
        }
    }

    pub fn warning(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.shown);
        let is_short = self.shown.len() <= self.longest() && text.lines().count() <= MOST_LINES;
        let line = text.lines().find(|line| is_short && REFUSAL.is_match(line))?;
        Some(format!(
            "the command \"{}\" may not have run: the guest printed \"{}\"",
            printable(&self.command),
            printable(line.trim())
        ))
    }

    /// A refusal may quote the command.
    fn longest(&self) -> usize {
        LONGEST_REFUSAL + self.command.len()
    }
}
