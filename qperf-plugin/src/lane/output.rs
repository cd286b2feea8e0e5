//! The recording file, shared by all lanes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use qperf_format::recording::Chunk;

use crate::sync::lock;

/// A buffer is written out when it has grown to this.
pub const CHUNK_BYTES: usize = 64 << 10;

pub struct Output {
    file: File,
    /// Where the next chunk goes, until the file is closed.
    end: Mutex<Option<u64>>,
    dropped_samples: AtomicU64,
    is_paused: AtomicBool,
}

impl Output {
    /// `start` is what the recording begins with.
    pub fn create(path: &Path, start: &[u8]) -> io::Result<Self> {
        let file = File::create(path)?;
        file.write_all_at(start, 0)?;
        let end = Mutex::new(Some(start.len() as u64));
        Ok(Self { file, end, dropped_samples: 0.into(), is_paused: false.into() })
    }

    /// Whether lanes are to take no samples for now.
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    /// Says whether that is a change.
    pub fn set_paused(&self, is_paused: bool) -> bool {
        self.is_paused.swap(is_paused, Relaxed) != is_paused
    }

    /// Takes a chunk of samples or spans, with their number.
    pub fn drain(&self, buffered: Option<(Chunk, u64)>) {
        if let Some((chunk, count)) = buffered
            && !self.append(&chunk)
        {
            self.dropped_samples.fetch_add(count, Relaxed);
        }
    }

    pub fn dropped_samples(&self) -> u64 {
        self.dropped_samples.load(Relaxed)
    }

    /// Refuses all later chunks. Other vCPUs may still be running, and must not leave half of one as
    /// the process ends.
    pub fn close(&self) {
        *lock(&self.end) = None;
    }

    /// Whether the chunk was stored.
    pub fn append(&self, chunk: &Chunk) -> bool {
        let bytes = chunk.bytes();
        let mut end = lock(&self.end);
        let Some(end) = end.as_mut() else { return false };
        let is_written = self.file.write_all_at(bytes, *end).is_ok();
        if is_written {
            *end += bytes.len() as u64;
        } else {
            // On a full disk, take back the part that fitted so that later chunks can follow.
            let _ = self.file.set_len(*end);
        }
        is_written
    }
}
