//! Tests RAM by writing patterns and reading them back.

use super::frames::{Frame, Words};

trait Pattern {
    fn word_at(address: usize) -> u64;
}

/// Finds faulty address lines.
struct OwnAddress;

impl Pattern for OwnAddress {
    fn word_at(address: usize) -> u64 {
        address as u64
    }
}

/// Finds stuck bits.
struct WalkingZero;

impl Pattern for WalkingZero {
    fn word_at(address: usize) -> u64 {
        !(1 << (address / 8 % 64))
    }
}

#[inline(never)]
pub fn check(frame: &mut Frame) {
    check_with::<OwnAddress>(frame.words());
    check_with::<WalkingZero>(frame.words());
}

fn check_with<P: Pattern>(words: &mut Words) {
    write_pattern::<P>(words);
    assert!(holds_pattern::<P>(words), "bad RAM at {:p}", words.as_ptr());
}

#[inline(never)]
fn write_pattern<P: Pattern>(words: &mut Words) {
    for word in words.iter_mut().map(core::ptr::from_mut) {
        // SAFETY: the pointer comes from a reference.
        unsafe { word.write_volatile(P::word_at(word.addr())) };
    }
}

#[inline(never)]
fn holds_pattern<P: Pattern>(words: &Words) -> bool {
    words.iter().map(core::ptr::from_ref).all(|word| {
        // SAFETY: the pointer comes from a reference.
        unsafe { word.read_volatile() == P::word_at(word.addr()) }
    })
}
