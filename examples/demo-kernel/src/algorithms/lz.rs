//! LZ77 compression of inputs shorter than 64 KiB.
//!
//! The output is a series of tokens. A byte below 128 is followed by that many literal bytes. Any
//! other holds the length of a match, and is followed by two bytes of distance.

use alloc::vec;
use alloc::vec::Vec;

const MATCH_FLAG: u8 = 0x80;
const MAX_LENGTH: usize = 127;
const MIN_MATCH: usize = 4;
const HASH_BITS: u32 = 12;
/// How many earlier places are tried for each match. More compresses better, and takes longer.
const SEARCH_DEPTH: usize = 16;
const NOWHERE: u16 = u16::MAX;

#[derive(Default)]
struct Match {
    length: usize,
    distance: usize,
}

/// Chains together the positions at which the same three bytes begin.
struct Matcher<'a> {
    input: &'a [u8],
    newest: Vec<u16>,
    previous: Vec<u16>,
}

impl Matcher<'_> {
    fn hash(&self, position: usize) -> usize {
        let bytes = self.input[position..].iter().take(3);
        let word = bytes.fold(0, |word, &byte| (word << 8) | u32::from(byte));
        (word.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS)) as usize
    }

    #[inline(never)]
    fn remember(&mut self, position: usize) {
        let hash = self.hash(position);
        self.previous[position] = self.newest[hash];
        self.newest[hash] = position as u16;
    }

    #[inline(never)]
    fn longest_match(&self, position: usize) -> Match {
        let mut best = Match::default();
        let mut candidate = self.newest[self.hash(position)];
        for _ in 0..SEARCH_DEPTH {
            if candidate == NOWHERE {
                break;
            }
            let start = usize::from(candidate);
            let length = common_prefix(&self.input[start..], &self.input[position..]);
            if length > best.length {
                let distance = position - start;
                best = Match { length, distance };
            }
            candidate = self.previous[start];
        }
        best
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let limit = a.len().min(b.len()).min(MAX_LENGTH);
    let mut length = 0;
    while length < limit && a[length] == b[length] {
        length += 1;
    }
    length
}

#[inline(never)]
pub fn compress(input: &[u8]) -> Vec<u8> {
    assert!(input.len() <= usize::from(NOWHERE));
    let mut matcher = Matcher {
        input,
        newest: vec![NOWHERE; 1 << HASH_BITS],
        previous: vec![NOWHERE; input.len()],
    };
    let mut output = Vec::new();
    let (mut written, mut position) = (0, 0);
    while position < input.len() {
        let found = matcher.longest_match(position);
        let mut end = position + 1;
        if found.length >= MIN_MATCH {
            emit_literals(&mut output, &input[written..position]);
            emit_match(&mut output, &found);
            end = position + found.length;
            written = end;
        }
        while position < end {
            matcher.remember(position);
            position += 1;
        }
    }
    emit_literals(&mut output, &input[written..]);
    output
}

fn emit_literals(output: &mut Vec<u8>, literals: &[u8]) {
    for run in literals.chunks(MAX_LENGTH) {
        output.push(run.len() as u8);
        output.extend_from_slice(run);
    }
}

fn emit_match(output: &mut Vec<u8>, found: &Match) {
    output.push(MATCH_FLAG | found.length as u8);
    output.extend_from_slice(&(found.distance as u16).to_le_bytes());
}

/// Panics on anything that [`compress`] did not write.
#[inline(never)]
pub fn decompress(mut input: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    while let [token, rest @ ..] = input {
        let length = usize::from(token & !MATCH_FLAG);
        if token & MATCH_FLAG == 0 {
            output.extend_from_slice(&rest[..length]);
            input = &rest[length..];
        } else {
            let distance = u16::from_le_bytes([rest[0], rest[1]]);
            copy_match(&mut output, distance.into(), length);
            input = &rest[2..];
        }
    }
    output
}

/// Byte by byte, because a match may overlap its own copy.
fn copy_match(output: &mut Vec<u8>, distance: usize, length: usize) {
    for _ in 0..length {
        output.push(output[output.len() - distance]);
    }
}
