//! What every other layer may use: errors, files, tables and text for people. It knows nothing of profiles.

mod error;
mod files;
mod table;
mod text;

pub use error::{Error, with_cure};
pub use files::{json, read_text, write_atomically};
pub use table::{Table, intern};
pub use text::{duration, grouped, nearest, number_or_address, percent, printable};
