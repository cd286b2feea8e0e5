//! Where runs are kept, and the files of one run's folder.

pub mod excerpt;
mod folder;
mod runs;
mod symbols;

pub use folder::{QEMU_LOG, RunFolder, SWITCH_FILE, TYPING_FILE, is_nearly_full};
pub use runs::{Destination, Store, StoredRun};
pub use symbols::keep_symbols;
