//! An inverted index: for each word, the sentences that have it.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::console::log;
use crate::fs;

/// A sentence's number, counted through all documents.
pub type Sentence = u32;

#[derive(Default)]
pub struct Index {
    postings: BTreeMap<Box<[u8]>, Vec<Sentence>>,
    sentences: Sentence,
}

impl Index {
    #[inline(never)]
    pub fn build() -> Index {
        let mut index = Index::default();
        for path in fs::list(fs::DOCUMENTS) {
            index.add_document(&fs::read(&path));
        }
        log!("indexed {} words in {} sentences", index.postings.len(), index.sentences);
        index
    }

    #[inline(never)]
    fn add_document(&mut self, text: &[u8]) {
        for sentence in text.split_inclusive(|&byte| byte == b'\n') {
            for word in sentence.split(|byte| !byte.is_ascii_lowercase()) {
                if !word.is_empty() {
                    self.add_word(word);
                }
            }
            self.sentences += 1;
        }
    }

    /// `entry` wants an owned key, so this allocates even for a known word: a cost that is easy to
    /// miss in the source, and plain in a profile.
    #[inline(never)]
    fn add_word(&mut self, word: &[u8]) {
        self.postings.entry(word.into()).or_default().push(self.sentences);
    }

    #[inline(never)]
    pub fn sentences_with(&self, word: &[u8]) -> &[Sentence] {
        self.postings.get(word).map_or(&[], Vec::as_slice)
    }
}
