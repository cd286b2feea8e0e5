//! Where QEMU has translated code. A page that it has is no device, and a block that it translates
//! again may have been replaced.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Translations {
    pages: BTreeMap<u64, Translated>,
    /// Counts the times that a page may have got other code.
    pub clock: u64,
}

struct Translated {
    /// A bit for every second byte, set where a block has started since the last change.
    starts: Box<[u64; 32]>,
    changed_at: u64,
}

impl Translations {
    pub fn note(&mut self, page: u64, address: u64) {
        let place = (address - page) as usize / 2;
        let (word, bit) = (place / 64, 1 << (place % 64));
        match self.pages.get_mut(&page).filter(|known| known.starts[word] & bit == 0) {
            Some(known) => known.starts[word] |= bit,
            None => {
                self.clock += 1;
                let mut starts = Box::new([0; 32]);
                starts[word] = bit;
                self.pages.insert(page, Translated { starts, changed_at: self.clock });
            }
        }
    }

    pub fn has(&self, page: u64) -> bool {
        self.pages.contains_key(&page)
    }

    pub fn have_changed(&self, pages: Range<u64>, since: u64) -> bool {
        let mut translated = self.pages.range(pages.start..pages.end.max(pages.start));
        self.clock > since && translated.any(|(_, page)| page.changed_at > since)
    }
}
