//! Searches a text for many known secrets at once.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use qperf_format::console::VisibleText;

/// A shorter value turns up by chance, so it is hidden only where its key or prompt is beside it.
pub const SHORTEST_SECRET: usize = 4;
/// A value of this length is hidden even as a part of a longer word.
pub const DISTINCT_LENGTH: usize = 8;

/// A text to look for, and the parts of it that are to be hidden.
pub struct Needle {
    pub text: Vec<u8>,
    pub hidden: Vec<Range<usize>>,
}

impl Needle {
    /// A needle of which the bytes from `start` on are hidden.
    pub fn hidden_from(start: usize, text: &[u8]) -> Self {
        Self { text: text.into(), hidden: Vec::from_iter(Some(start..text.len())) }
    }

    /// A needle that is hidden entirely, in the form in which a console shows it.
    pub fn whole(text: &str) -> Self {
        Self::hidden_from(0, &VisibleText::of(text.as_bytes()))
    }
}

pub struct Finder {
    needles: Vec<Needle>,
    automaton: AhoCorasick,
    distinct_length: usize,
}

impl Finder {
    /// Builds the search. A needle that is shorter than `distinct_length` matches only as a whole word.
    pub fn new(needles: impl IntoIterator<Item = Needle>, distinct_length: usize) -> Self {
        let mut needles = Vec::from_iter(needles.into_iter().filter(|it| !it.text.is_empty()));
        needles.sort_by(|a, b| a.text.cmp(&b.text));
        needles.dedup_by(|a, b| a.text == b.text && a.hidden == b.hidden);
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(needles.iter().map(|needle| &needle.text))
            .expect("a command line is far below the automaton's limits");
        Self { needles, automaton, distinct_length }
    }

    /// Finds these values byte for byte.
    pub fn of_values(values: &[String]) -> Self {
        Self::new(values.iter().map(|it| Needle::hidden_from(0, it.as_bytes())), DISTINCT_LENGTH)
    }

    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// The parts to hide of each needle that is in the text.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.find_in_visible(text, &[])
    }

    /// Searches the visible text of a console, whose bytes were at `offsets` in the log. A word also
    /// ends where a carriage return or an escape sequence was left out.
    pub fn find_in_visible<'a>(
        &'a self,
        text: &'a [u8],
        offsets: &'a [usize],
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let is_gap = |at: usize| offsets.get(at).is_some_and(|next| next - offsets[at - 1] > 1);
        let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let is_edge =
            move |at: usize| at == 0 || !is_in_word(at - 1) || !is_in_word(at) || is_gap(at);
        let found = self.automaton.find_overlapping_iter(text).filter(move |it| {
            it.len() >= self.distinct_length || is_edge(it.start()) && is_edge(it.end())
        });
        found.flat_map(|it| {
            let hidden = self.needles[it.pattern()].hidden.iter();
            hidden.map(move |part| it.start() + part.start..it.start() + part.end)
        })
    }
}
