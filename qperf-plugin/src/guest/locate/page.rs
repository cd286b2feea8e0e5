//! A page of the guest's memory, and how it compares with a file.

use qperf_format::address::{Placement, RunningAddress};
use qperf_format::arch::Arch;
use qperf_format::section::Section;

use crate::hash::mix;

pub struct Page {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Page {
    pub fn start_of(arch: &Arch, address: u64) -> u64 {
        address & !(arch.page_size - 1)
    }

    /// How many of the page's bytes match a section that is loaded at `placement`, or `None` if one
    /// differs. Bytes that a loader may patch are not compared.
    pub fn evidence(&self, section: &Section, placement: Placement) -> Option<usize> {
        section.evidence(placement.linked(RunningAddress(self.start)).0, &self.bytes)
    }

    pub fn hash(&self) -> u64 {
        // Four independent chains let the host's processor overlap the multiplications.
        let mut chains = [1, 2, 3, 4];
        for words in self.bytes.as_chunks::<8>().0.as_chunks::<4>().0 {
            chains = [0, 1, 2, 3].map(|at| mix(chains[at], u64::from_le_bytes(words[at])));
        }
        chains.into_iter().fold(0, mix)
    }
}
