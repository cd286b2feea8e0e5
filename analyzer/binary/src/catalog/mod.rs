//! The catalog of the files under `--symbols`: every file there that the guest may run.

mod lookup;
mod scan;
mod selection;
mod summary;

pub use lookup::{Catalog, FileNumber};
pub use scan::Scan;
