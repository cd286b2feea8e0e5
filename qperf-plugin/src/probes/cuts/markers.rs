//! Finds the console's markers while the guest runs.

use std::sync::Mutex;

use qperf_format::console::{Matcher, VisibleText};
use qperf_format::recording::Cut;

use crate::lane::Console;
use crate::sync::lock;

/// Enough for a marker that was echoed or quoted before it really came.
const MAX_CUTS_PER_MARKER: u32 = 16;

pub struct Markers {
    console: &'static Console,
    search: Mutex<Search>,
}

struct Search {
    visible: VisibleText,
    /// A matcher for each marker, and how many cuts that marker may still make.
    matchers: Vec<(Matcher, u32)>,
    scanned: u64,
}

impl Markers {
    pub fn new(console: &'static Console, markers: &[String]) -> Self {
        let matchers =
            markers.iter().map(|text| (Matcher::new(text), MAX_CUTS_PER_MARKER)).collect();
        let search = Search { visible: VisibleText::default(), matchers, scanned: 0 };
        Self { console, search: Mutex::new(search) }
    }

    /// Cuts once for each marker that the console has completed since the last call.
    pub fn catch_up(&self, cut: impl Fn(Cut)) {
        let length = self.console.length();
        let Search { visible, matchers, scanned } = &mut *lock(&self.search);
        while *scanned < length {
            let mut buffer = [0; 512];
            let text @ [_, ..] = self.console.read_at(*scanned, &mut buffer) else { return };
            for &byte in text {
                *scanned += 1;
                if !visible.shows(byte) {
                    continue;
                }
                for (matcher, cuts_left) in matchers.iter_mut() {
                    if matcher.completed_by(byte) && *cuts_left > 0 {
                        *cuts_left -= 1;
                        cut(Cut::Console(*scanned));
                    }
                }
            }
        }
    }
}
