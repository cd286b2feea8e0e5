//! What qperf keeps on disk: the store, `target/qperf`, with a folder for each run, and the user's cache.

mod builds;
mod cache;
pub mod excerpt;
mod files;
mod folder;
mod history;
mod runs;
mod stamp;
mod symbols;

pub use builds::BuildFolder;
pub use cache::{build_stamp, catalog_file};
pub use files::children;
pub use folder::{QEMU_LOG, RunFolder, is_in_use, is_nearly_full, is_run_folder};
pub use history::{History, Step};
pub use runs::{Destination, Store, StoredRun};
pub use stamp::Stamp;
pub use symbols::store_symbols;
