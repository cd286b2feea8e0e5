//! The first byte of a file that another process writes, read without a system call.

use std::ffi::{c_int, c_long, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering};

unsafe extern "C" {
    fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
}

pub struct SharedByte(&'static AtomicU8);

impl SharedByte {
    /// The file must never become empty. Some file systems cannot be mapped.
    pub fn of(file: &File) -> Option<Self> {
        const READABLE: c_int = 1;
        const SHARED: c_int = 1;
        const FAILED: usize = usize::MAX;
        file.metadata().ok().filter(|file| file.len() > 0)?;
        // SAFETY: the mapping is new and is never removed, and its first byte is within the file.
        unsafe {
            let page = mmap(null_mut(), 1, READABLE, SHARED, file.as_raw_fd(), 0);
            (page.addr() != FAILED).then(|| Self(&*page.cast::<AtomicU8>()))
        }
    }

    pub fn get(&self) -> u8 {
        // Only a relaxed load is sure to work on memory that cannot be written.
        self.0.load(Ordering::Relaxed)
    }
}
