//! Finds the console's echo of a `--setup` command or an `--answer`. A line editor wraps the echo, and
//! paints it again at each key, so it has to be found in pieces.

use std::ops::Range;

use super::finder::{DISTINCT_LENGTH, Finder, Needle, SHORTEST_SECRET};

pub const WORD_BREAKS: [char; 5] = [' ', '=', '"', '\'', ';'];

pub struct EchoFinder {
    pub is_setup: bool,
    prompt: Finder,
    /// How many bytes are typed after the prompt.
    length: usize,
    /// Finds any few consecutive keys. It would match too much outside an echo.
    pub pieces: Finder,
    /// Finds any long part of a typed word, for a message that may quote the keys.
    pub words: Finder,
}

impl EchoFinder {
    /// A finder for the secret `keys`. They follow the prompt and `shown`, which is typed but not secret.
    pub fn new(prompt: &str, shown: &str, keys: &str, is_setup: bool) -> Self {
        let prompt = Needle::whole(prompt);
        let line = [&prompt.text, shown.as_bytes(), keys.as_bytes()].concat();
        let start = line.len() - keys.len();
        let pieces = (start + 1..=line.len()).flat_map(|end| {
            let firsts = end.saturating_sub(SHORTEST_SECRET)..end;
            let line = &line;
            firsts.map(move |first| {
                Needle::hidden_from(start.saturating_sub(first), &line[first..end])
            })
        });
        let words = keys.split(WORD_BREAKS).map(str::as_bytes).flat_map(|word| {
            let firsts = 0..(word.len() + 1).saturating_sub(SHORTEST_SECRET);
            firsts.map(|at| Needle::hidden_from(0, &word[at..word.len().min(at + DISTINCT_LENGTH)]))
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
    pub fn regions(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut regions = Vec::<Range<usize>>::new();
        for prompt in self.prompt.find(text) {
            let least = prompt.end + self.length.saturating_sub(1);
            match regions.last_mut().filter(|last| prompt.start <= last.end) {
                Some(last) => last.end = line_end(text, least.max(last.end)),
                None => regions.push(prompt.start..line_end(text, least)),
            }
        }
        regions
    }
}

pub fn line_end(text: &[u8], from: usize) -> usize {
    (from..text.len()).find(|&at| text[at] == b'\n').unwrap_or(text.len())
}
