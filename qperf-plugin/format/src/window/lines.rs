//! Finds the console lines that match `--bench-start` and `--bench-stop`, one byte at a time.
//!
//! A test runner may print half a line, do its work, and print the rest. So a pattern takes effect at
//! the first byte that makes it match. The plugin has no regex engine, and gets each pattern as a table.

use std::mem;
use std::sync::Arc;

use crate::recording::MAX_MARKS;
use crate::wire::wire_struct;

/// The groups of a pattern are sought in this many bytes of a line.
const LONGEST_LINE: usize = 1024;

/// A deterministic automaton that searches one line. It starts in its first state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Automaton {
    /// For each of the 256 bytes, its index in [`State::next`].
    pub classes: Vec<u8>,
    pub states: Vec<State>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub next: Vec<u32>,
    /// A match ends at the byte that led here, whatever follows.
    pub matches: bool,
    /// A match ends just before the byte that led here.
    pub has_matched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinePatterns {
    pub start: Option<Automaton>,
    pub stop: Automaton,
}

/// A line that matches a pattern. Each number is the console's length at some byte of the line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MatchedLine {
    pub text: Vec<u8>,
    /// Where the stop pattern first matches, unless that is after `start`.
    pub stop: Option<u64>,
    /// Where a benchmark starts. Without a start pattern, that is the end of a line that stops one.
    pub start: Option<u64>,
    pub stop_after_start: Option<u64>,
}

#[derive(Clone)]
pub struct LineWatch {
    patterns: Arc<LinePatterns>,
    /// The states of the start pattern and of the stop pattern.
    states: [u32; 2],
    line: MatchedLine,
    /// Bytes have followed the one at which the start pattern first matched.
    has_text_after_start: bool,
    pub matched: Vec<MatchedLine>,
}

impl Automaton {
    fn step(&self, state: &mut u32, byte: u8) -> &State {
        *state = self.states[*state as usize].next[usize::from(self.classes[usize::from(byte)])];
        &self.states[*state as usize]
    }
}

impl LineWatch {
    pub fn new(patterns: Arc<LinePatterns>) -> Self {
        let (states, line, has_text_after_start, matched) = Default::default();
        Self { patterns, states, line, has_text_after_start, matched }
    }

    /// Whether so many lines have matched that no more are sought.
    pub fn is_full(&self) -> bool {
        self.matched.len() as u64 > 2 * MAX_MARKS
    }

    /// Takes a visible byte, after which the console is `length` bytes long. Says whether a benchmark
    /// may start or stop there.
    pub fn add_byte(&mut self, byte: u8, length: u64) -> bool {
        if self.is_full() {
            return false;
        }
        let (line, is_end) = (&mut self.line, byte == b'\n');
        line.text.extend((line.text.len() < LONGEST_LINE).then_some(byte));
        let was_seen = self.patterns.stop.states[self.states[1] as usize].matches;
        let stop = self.patterns.stop.step(&mut self.states[1], byte);
        if stop.matches || stop.has_matched && !was_seen {
            let place =
                if line.start.is_some() { &mut line.stop_after_start } else { &mut line.stop };
            place.get_or_insert(length);
        }
        match self.patterns.start.as_ref().map(|it| it.step(&mut self.states[0], byte)) {
            None if is_end && line.stop.is_some() => line.start = Some(length),
            // A match that has grown up to the line's end, as a name does, starts the benchmark there.
            Some(start) if is_end && start.has_matched && self.has_text_after_start => {
                (line.start, line.stop_after_start) = (Some(length), None);
            }
            Some(_) if line.start.is_some() => self.has_text_after_start = true,
            Some(start) if start.matches || start.has_matched => line.start = Some(length),
            _ => {}
        }
        let is_boundary = [line.stop, line.start, line.stop_after_start].contains(&Some(length));
        if is_end {
            self.end_line();
        }
        is_boundary
    }

    pub fn end_line(&mut self) {
        let line = mem::take(&mut self.line);
        self.matched.extend(line.start.or(line.stop).map(|_| line));
        (self.states, self.has_text_after_start) = Default::default();
    }
}

wire_struct! { Automaton { classes, states } }
wire_struct! { State { next, matches, has_matched } }
wire_struct! { LinePatterns { start, stop } }
