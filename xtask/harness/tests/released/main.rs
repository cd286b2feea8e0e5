//! What has been released keeps working: its recordings, figures, flags, files and Rust items.
//!
//! `analyzer/tests/fixtures/README.md` describes the runs that these tests read.

mod decode;
mod interface;
mod library;
mod recording;
mod reports;
#[path = "../../../../analyzer/tests/released/transcript.rs"]
mod transcript;

use std::path::{Path, PathBuf};

use transcript::Transcript;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../analyzer/tests/fixtures")
}

fn new_transcript(name: &str) -> Transcript {
    Transcript::new(env!("CARGO_BIN_EXE_cargo-qperf"), &fixtures(), name)
}
