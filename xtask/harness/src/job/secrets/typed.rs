//! The echo of a `--setup` command or an `--answer`. A line editor wraps it, and paints it again at
//! each key, so it has to be found in pieces.

use std::ops::Range;

use super::finder::{Finder, Needle};
use super::{DISTINCT_LENGTH, SHORTEST_SECRET};

pub struct Echo {
    pub is_setup: bool,
    prompt: Finder,
    length: usize,
    /// Finds any few characters of the keys. That would hit too much outside an echo.
    pub pieces: Finder,
    /// Finds a word of the keys or its end, for text that may quote them.
    pub words: Finder,
}

impl Echo {
    /// `shown` is typed before the `keys`, and is no secret.
    pub fn new(prompt: &str, shown: &str, keys: &str, is_setup: bool) -> Self {
        let prompt = Needle::whole(prompt);
        let line = [&prompt.text, shown.as_bytes(), keys.as_bytes()].concat();
        let start = line.len() - keys.len();
        let pieces = (start + 1..=line.len()).flat_map(|end| {
            let firsts = end.saturating_sub(SHORTEST_SECRET)..end;
            let line = &line;
            firsts.map(move |first| Needle::from(start.saturating_sub(first), &line[first..end]))
        });
        let words = keys.split([' ', '=', '"', '\'', ';']).map(str::as_bytes).flat_map(|word| {
            let firsts = 0..(word.len() + 1).saturating_sub(SHORTEST_SECRET);
            firsts.map(|at| Needle::from(0, &word[at..word.len().min(at + DISTINCT_LENGTH)]))
        });
        Self {
            is_setup,
            prompt: Finder::new([prompt], 0),
            length: shown.len() + keys.len(),
            pieces: Finder::new(pieces, SHORTEST_SECRET),
            words: Finder::new(words, DISTINCT_LENGTH),
        }
    }

    /// The parts of a console that may hold this echo: each prompt, and the lines that the keys
    /// would fill after it.
    pub fn places(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::<Range<usize>>::new();
        for prompt in self.prompt.find(text) {
            let least = prompt.end + self.length.saturating_sub(1);
            match places.last_mut().filter(|last| prompt.start <= last.end) {
                Some(last) => last.end = line_end(text, least.max(last.end)),
                None => places.push(prompt.start..line_end(text, least)),
            }
        }
        places
    }
}

pub fn line_end(text: &[u8], from: usize) -> usize {
    (from..text.len()).find(|&at| text[at] == b'\n').unwrap_or(text.len())
}
