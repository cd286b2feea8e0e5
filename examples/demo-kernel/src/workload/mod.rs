//! Two tasks that work on the same documents: one searches them, and one archives them.

mod archive;
mod index;
mod search;

use core::sync::atomic::{AtomicU32, Ordering};

use crate::scheduler::{self, Task};

static RESULTS: AtomicU32 = AtomicU32::new(0);

/// Returns a checksum of what the tasks computed, whichever way they were interleaved.
#[inline(never)]
pub fn run() -> u32 {
    scheduler::run_to_completion([
        Task { id: 1, name: "search", body: search_task },
        Task { id: 2, name: "archive", body: archive_task },
    ]);
    RESULTS.load(Ordering::Relaxed)
}

fn search_task() {
    let index = index::Index::build();
    qperf_guest_hooks::mark("index built");
    RESULTS.fetch_xor(search::answer_queries(&index), Ordering::Relaxed);
}

fn archive_task() {
    let checksum = archive::archive_documents();
    qperf_guest_hooks::mark("archive written");
    RESULTS.fetch_xor(checksum, Ordering::Relaxed);
}
