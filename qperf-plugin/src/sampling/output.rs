//! Writes the recording file, which all threads share. What was written after a checkpoint can be
//! erased, as when console text that looked like the shell's prompt turns out not to be one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use qperf_format::recording::Chunk;

use crate::sync::lock;

/// A buffer of samples or spans is written out when it has grown to this many bytes.
pub const CHUNK_BYTES: usize = 64 << 10;

pub struct Output {
    file: File,
    /// `None` once the file is closed.
    end: Mutex<Option<End>>,
    dropped_samples: AtomicU64,
    is_paused: AtomicBool,
}

struct End {
    /// Where the next chunk goes.
    position: u64,
    /// `None` while no checkpoint is set.
    since_checkpoint: Option<Vec<Written>>,
}

struct Written {
    position: u64,
    length: usize,
    holds_samples_or_counts: bool,
}

impl Output {
    /// Creates the file, and writes `start` at its beginning.
    pub fn create(path: &Path, start: &[u8]) -> io::Result<Self> {
        let file = File::create(path)?;
        file.write_all_at(start, 0)?;
        let end = Mutex::new(Some(End { position: start.len() as u64, since_checkpoint: None }));
        Ok(Self { file, end, dropped_samples: 0.into(), is_paused: false.into() })
    }

    /// Whether samplers are to take no samples for now.
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    /// Pauses or resumes sampling, and returns whether that was a change.
    pub fn set_paused(&self, is_paused: bool) -> bool {
        self.is_paused.swap(is_paused, Relaxed) != is_paused
    }

    /// Appends a chunk with this many samples or spans. If that fails, they count as dropped.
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

    /// Closes the file to later chunks. Other vCPUs may still be running, and must not leave half a
    /// chunk in the file as the process ends.
    pub fn close(&self) {
        *lock(&self.end) = None;
    }

    pub fn set_checkpoint(&self) {
        lock(&self.end).iter_mut().for_each(|end| end.since_checkpoint = Some(Vec::new()));
    }

    /// Erases the samples and counts since the checkpoint.
    pub fn discard(&self) {
        // On failure the file is closed without a summary, so readers see that it is incomplete.
        lock(&self.end).take_if(|end| !self.erase(end, |it| it.holds_samples_or_counts));
    }

    /// Erases everything since the checkpoint, and closes the file with these chunks.
    pub fn rewind(&self, closing: &[Chunk]) {
        if let Some(mut end) = lock(&self.end).take()
            && self.erase(&mut end, |_| true)
        {
            closing.iter().all(|chunk| self.write(&mut end, chunk));
        }
    }

    /// Overwrites chunks with ones that readers skip. The file cannot be shortened, because the
    /// harness is reading it. Returns whether all writes succeeded.
    fn erase(&self, end: &mut End, is_unwanted: impl FnMut(&Written) -> bool) -> bool {
        let mut unwanted = end.since_checkpoint.take().into_iter().flatten().filter(is_unwanted);
        unwanted
            .all(|it| self.file.write_all_at(Chunk::void(it.length).bytes(), it.position).is_ok())
    }

    /// Appends the chunk, and returns whether that succeeded.
    pub fn append(&self, chunk: &Chunk) -> bool {
        lock(&self.end).as_mut().is_some_and(|end| self.write(end, chunk))
    }

    fn write(&self, end: &mut End, chunk: &Chunk) -> bool {
        let (position, length) = (end.position, chunk.bytes().len());
        let is_written = self.file.write_all_at(chunk.bytes(), position).is_ok();
        if is_written {
            end.position += length as u64;
            if let Some(written) = &mut end.since_checkpoint {
                let holds_samples_or_counts = chunk.holds_samples_or_counts();
                written.push(Written { position, length, holds_samples_or_counts });
            }
        } else {
            // On a full disk, truncate the partial chunk so that later chunks can follow.
            let _ = self.file.set_len(position);
        }
        is_written
    }
}
