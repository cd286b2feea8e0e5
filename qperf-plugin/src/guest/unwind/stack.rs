//! Reads words from a guest stack, and refuses addresses that cannot be on the stack.

use qperf_format::arch::Arch;
use qperf_format::recording::WalkEnd;
use qperf_format::rule::Rule;

use super::frame::Frame;
use crate::guest::machine::Machine;

/// A saved word must be less than this many bytes above the stack pointer.
const LARGEST_FRAME: u64 = 1 << 20;
/// The slots in the table of stack pages, which is indexed by address modulo this number. It is a
/// prime, so that stacks that are a power of two apart do not collide.
const KNOWN_PAGES: usize = 251;

/// Where a saved word can be.
#[derive(Clone, Copy)]
pub enum Reach {
    /// Close above this stack pointer.
    Above(u64),
    /// Anywhere, because the code is known to switch stacks.
    Anywhere,
}

impl Reach {
    pub fn of(rule: Option<&Rule>, frame: &Frame) -> Self {
        if rule.is_some_and(|it| it.switches_stack) {
            Self::Anywhere
        } else {
            Self::Above(frame.sp)
        }
    }
}

/// Reads stack words, and caches the current page, since a page costs little more than a word.
///
/// A junk stack pointer may point into MMIO, where reading a whole page would touch every register.
/// Under a QEMU that the user started, no memory map prevents that. So a page is read word by word
/// until a valid return address has been found in it, which shows that it is a stack.
pub struct StackReader {
    word: usize,
    /// The address of the page that is cached in `page`.
    start: Option<u64>,
    page: Box<[u8]>,
    /// A hash table of the addresses of pages that have held a return address.
    known: [Option<u64>; KNOWN_PAGES],
    /// The words that this walk has read singly, each with the address of its page.
    probed: Vec<(u64, u64)>,
}

impl StackReader {
    pub fn new(arch: &Arch) -> Self {
        Self {
            word: arch.word.into(),
            start: None,
            page: vec![0; arch.page_size as usize].into(),
            known: [None; _],
            probed: Vec::new(),
        }
    }

    /// Drops what was read, as the guest has run since.
    pub fn forget(&mut self) {
        self.start = None;
        self.probed.clear();
    }

    /// Drops the cached page, because the walk goes on in another address space.
    pub fn leave_page(&mut self) {
        self.start = None;
    }

    /// Records that this word is a return address, which shows that its page is a stack.
    pub fn confirm(&mut self, return_address: u64) {
        for (_, start) in self.probed.drain(..).filter(|&(word, _)| word == return_address) {
            self.known[start as usize % KNOWN_PAGES] = Some(start);
        }
    }

    pub fn word(
        &mut self,
        address: u64,
        reach: Reach,
        machine: &impl Machine,
    ) -> Result<u64, WalkEnd> {
        let is_in_reach = match reach {
            Reach::Above(sp) => address >= sp && address - sp < LARGEST_FRAME,
            Reach::Anywhere => true,
        };
        let offset = (address % self.page.len() as u64) as usize;
        let start = address - offset as u64;
        if !is_in_reach || !offset.is_multiple_of(self.word) {
            return Err(WalkEnd::BadStack);
        }
        let mut word = [0; 8];
        if self.start != Some(start) {
            if self.known[start as usize % KNOWN_PAGES] != Some(start) {
                if !machine.read(address, &mut word[..self.word]) {
                    return Err(WalkEnd::BadStack);
                }
                self.probed.push((u64::from_le_bytes(word), start));
                return Ok(u64::from_le_bytes(word));
            }
            self.start = machine.read(start, &mut self.page).then_some(start);
        }
        self.start.ok_or(WalkEnd::BadStack)?;
        word[..self.word].copy_from_slice(&self.page[offset..offset + self.word]);
        Ok(u64::from_le_bytes(word))
    }
}
