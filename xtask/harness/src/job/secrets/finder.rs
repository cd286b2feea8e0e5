//! Finds known texts in what a guest or QEMU printed.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use qperf_format::console::VisibleText;

/// A text to look for, and the parts of it that are to be hidden.
pub struct Needle {
    pub text: Vec<u8>,
    pub hidden: Vec<Range<usize>>,
}

impl Needle {
    /// A text that is hidden from this byte on.
    pub fn from(start: usize, text: &[u8]) -> Self {
        Self { text: text.into(), hidden: Vec::from_iter(Some(start..text.len())) }
    }

    pub fn whole(text: &str) -> Self {
        Self::from(0, &VisibleText::of(text.as_bytes()))
    }
}

pub struct Finder {
    needles: Vec<Needle>,
    automaton: AhoCorasick,
    distinct_length: usize,
}

impl Finder {
    /// A needle that is shorter than `distinct_length` is not found as a part of a longer word.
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

    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// The parts to hide of each needle that is in the text.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        self.find_in_visible(text, &[])
    }

    /// The same in the visible text of a console, whose bytes were at these offsets. A word also ends
    /// where a carriage return or an escape sequence was left out.
    pub fn find_in_visible<'a>(
        &'a self,
        text: &'a [u8],
        offsets: &'a [usize],
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let is_gap = |at: usize| offsets.get(at).is_some_and(|next| next - offsets[at - 1] > 1);
        let is_edge = move |at: usize| is_word_edge(text, at) || is_gap(at);
        let found = self.automaton.find_overlapping_iter(text).filter(move |it| {
            it.len() >= self.distinct_length || is_edge(it.start()) && is_edge(it.end())
        });
        found.flat_map(|it| {
            let hidden = self.needles[it.pattern()].hidden.iter();
            hidden.map(move |part| it.start() + part.start..it.start() + part.end)
        })
    }
}

/// Whether this place in a text is not in the middle of letters and digits.
pub fn is_word_edge(text: &[u8], at: usize) -> bool {
    ![text[..at].last(), text.get(at)].iter().all(|it| it.is_some_and(u8::is_ascii_alphanumeric))
}
