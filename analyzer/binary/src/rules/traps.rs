//! Tells a call from a trap in a recorded stack, which holds nothing but addresses.

use std::cell::OnceCell;

use qperf_format::code_map::CodeMap;
use qperf_format::rule::Entry;

use super::map::code_map;
use crate::files::Binary;

pub struct Traps<'a> {
    binary: &'a Binary,
    /// The unwind rules are built on first use, as that is slow and only x86 needs them here.
    map: OnceCell<CodeMap>,
}

impl<'a> Traps<'a> {
    pub fn of(binary: &'a Binary) -> Self {
        Self { binary, map: OnceCell::new() }
    }

    /// Whether the frame at `address` in this binary interrupted the frame below it, which is at
    /// `below` in any binary.
    pub fn interrupted(&self, address: u64, below: u64) -> bool {
        // A caller is stored as the last byte of its call, and an interrupted frame as the first
        // byte of an instruction. If all instructions have even lengths, only callers are odd.
        if self.binary.arch().calls.iter().all(|(length, _)| length.is_multiple_of(2)) {
            return below.is_multiple_of(2);
        }
        let rule = self.map.get_or_init(|| code_map(self.binary)).rule_at(address);
        rule.is_some_and(|rule| rule.entry == Entry::Trap)
    }
}
