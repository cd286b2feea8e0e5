//! Finds the sentences that best match queries of a few words.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::index::{Index, Sentence};
use crate::algorithms::checksum::{Checksum, Crc32};
use crate::algorithms::sort;
use crate::console::log;
use crate::fs::corpus::Author;

const QUERIES: usize = 80;
const WORDS_PER_QUERY: usize = 4;
const RESULTS_PER_QUERY: usize = 10;

type Scores = BTreeMap<Sentence, usize>;

/// Returns a checksum of the answers.
#[inline(never)]
pub fn answer_queries(index: &Index) -> u32 {
    let mut author = Author::new();
    let mut answers = Crc32::INITIAL;
    for _ in 0..QUERIES {
        let mut scores = Scores::new();
        for _ in 0..WORDS_PER_QUERY {
            score_matches(&mut scores, index.sentences_with(author.pick_word()));
        }
        for (sentence, _) in rank(scores) {
            answers.add(&sentence.to_le_bytes());
        }
    }
    log!("answered {QUERIES} queries");
    answers.finish()
}

/// A rare word counts for more than a common one.
#[inline(never)]
fn score_matches(scores: &mut Scores, matches: &[Sentence]) {
    for &sentence in matches {
        *scores.entry(sentence).or_default() += 1_000_000 / matches.len();
    }
}

#[inline(never)]
fn rank(scores: Scores) -> Vec<(Sentence, usize)> {
    let mut ranking: Vec<_> = scores.into_iter().collect();
    sort::sort_by_key(&mut ranking, |&(_, score)| Reverse(score));
    ranking.truncate(RESULTS_PER_QUERY);
    ranking
}
