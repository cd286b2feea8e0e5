//! Makes up text, to give the file system something to hold.

use alloc::vec::Vec;

use crate::algorithms::random::Random;

const VOCABULARY_SIZE: usize = 3000;
const CONSONANTS: &[u8] = b"bdfgklmnprstvz";
const VOWELS: &[u8] = b"aeiou";

pub struct Author {
    random: Random,
    vocabulary: Vec<Vec<u8>>,
}

impl Author {
    /// Every author knows the same words.
    #[inline(never)]
    pub fn new() -> Author {
        let mut random = Random::new(1);
        let vocabulary = (0..VOCABULARY_SIZE).map(|_| invent_word(&mut random)).collect();
        Author { random, vocabulary }
    }

    pub fn pick_word(&mut self) -> &[u8] {
        self.random.choose_skewed(&self.vocabulary).as_slice()
    }

    /// Whole sentences, until there are at least `size` bytes.
    #[inline(never)]
    pub fn write_document(&mut self, size: usize) -> Vec<u8> {
        let mut text = Vec::new();
        while text.len() < size {
            self.write_sentence(&mut text);
        }
        text
    }

    fn write_sentence(&mut self, text: &mut Vec<u8>) {
        for _ in 0..3 + self.random.below(12) {
            text.extend_from_slice(self.pick_word());
            text.push(b' ');
        }
        text.pop();
        text.extend_from_slice(b".\n");
    }
}

fn invent_word(random: &mut Random) -> Vec<u8> {
    let mut word = Vec::new();
    for _ in 0..2 + random.below(3) {
        word.push(CONSONANTS[random.below(CONSONANTS.len())]);
        word.push(VOWELS[random.below(VOWELS.len())]);
    }
    word
}
