//! The recording file, shared by all lanes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use qperf_format::recording::{Chunk, Event, Header, SampleEncoder, file_header};

pub struct Output {
    file: File,
    /// Where the next chunk goes, until the file is closed.
    end: Mutex<Option<u64>>,
    dropped_samples: AtomicU64,
}

impl Output {
    pub fn create(path: &Path, header: &Header) -> io::Result<Self> {
        let (file, bytes) = (File::create(path)?, file_header(header));
        file.write_all_at(&bytes, 0)?;
        Ok(Self { file, end: Mutex::new(Some(bytes.len() as u64)), dropped_samples: 0.into() })
    }

    /// Whether the event was stored.
    pub fn event(&self, event: &Event) -> bool {
        self.append(&event.chunk())
    }

    pub fn drain(&self, samples: &mut SampleEncoder) {
        if let Some((chunk, count)) = samples.take()
            && !self.append(&chunk)
        {
            self.dropped_samples.fetch_add(count, Relaxed);
        }
    }

    pub fn dropped_samples(&self) -> u64 {
        self.dropped_samples.load(Relaxed)
    }

    /// Other vCPUs may still be running, and must not leave half a chunk as the process ends.
    pub fn close(&self) {
        *self.end.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub fn append(&self, chunk: &Chunk) -> bool {
        let bytes = chunk.bytes();
        let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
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
