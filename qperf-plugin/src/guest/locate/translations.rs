//! Tracks where QEMU has translated code. A page with translated code is not MMIO, so it is safe to
//! read. QEMU translates a block again after its code was replaced, so a repeat marks the page as
//! changed.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Translations {
    pages: BTreeMap<u64, TranslatedPage>,
    /// Advances whenever a page is new or may have changed.
    pub clock: u64,
}

struct TranslatedPage {
    /// A bit for every second byte, set where a block has started since the last change.
    starts: Box<[u64; 32]>,
    changed_at: u64,
}

impl Translations {
    /// Records that a block starts at `address`, in the page that starts at `page`.
    pub fn record(&mut self, page: u64, address: u64) {
        let halfword = (address - page) as usize / 2;
        let (word, bit) = (halfword / 64, 1 << (halfword % 64));
        match self.pages.get_mut(&page).filter(|known| known.starts[word] & bit == 0) {
            Some(known) => known.starts[word] |= bit,
            None => {
                self.clock += 1;
                let mut starts = Box::new([0; 32]);
                starts[word] = bit;
                self.pages.insert(page, TranslatedPage { starts, changed_at: self.clock });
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
