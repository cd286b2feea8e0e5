//! Searches folders for the files that a guest may run, and later finds the one that has a page.

mod entry;
mod lookup;
mod scan;
mod selection;

pub use lookup::{Catalog, FileNumber};
pub use scan::Scan;
