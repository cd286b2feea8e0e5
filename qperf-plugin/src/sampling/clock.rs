//! How far the run has got, by the measures that all threads share: host time, the length of the
//! console log, and the number of [marks](super::marks).

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use qperf_format::recording::Moment;

use super::countdown::Countdowns;

/// The file that QEMU writes the guest's console to.
pub struct Console(pub File);

impl Console {
    /// The log's length in bytes. It is never stale, as QEMU writes from the vCPU's own thread.
    pub fn length(&self) -> u64 {
        (&self.0).seek(SeekFrom::End(0)).unwrap_or(0)
    }

    /// Reads the log from `position`, and returns the part of `buffer` that was filled.
    pub fn read_at<'a>(&self, position: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let count = self.0.read_at(buffer, position).unwrap_or(0);
        &buffer[..count]
    }
}

pub struct Clock {
    pub console: &'static Console,
    pub countdowns: Countdowns,
    /// Whether the countdowns count instructions. If not, the timer of `--event wall` may use them.
    pub counts_instructions: bool,
    pub(super) marks: AtomicU64,
    /// Host time counts from here.
    started: Instant,
}

impl Clock {
    pub fn start(
        console: &'static Console,
        countdowns: Countdowns,
        counts_instructions: bool,
    ) -> Self {
        Self { console, countdowns, counts_instructions, marks: 0.into(), started: Instant::now() }
    }

    pub fn micros(&self, now: Instant) -> u64 {
        (now - self.started).as_micros() as u64
    }

    pub fn nanos(&self, now: Instant) -> u64 {
        (now - self.started).as_nanos() as u64
    }

    /// How many marks were recorded.
    pub fn marks(&self) -> u64 {
        self.marks.load(Relaxed)
    }

    /// The console's length and the number of marks, which are what decides a moment's phase.
    pub fn position(&self) -> Moment {
        Moment { console: self.console.length(), marks: self.marks(), ..Moment::default() }
    }

    pub(super) fn moment(&self, now: Instant, instructions: u64) -> Moment {
        Moment { micros: self.micros(now), instructions, ..self.position() }
    }
}
