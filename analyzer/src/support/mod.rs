//! What every other layer may use: errors, files, tables and text for people. It knows nothing of profiles.

mod ci_log;
mod error;
mod files;
mod invocation;
mod setup;
mod stdout;
mod table;
mod text;
mod versioned;

pub use ci_log::without_commands;
pub use error::{Error, with_cure};
pub use files::{json, read_text, write_atomically};
pub use invocation::{invocation, set_invocation};
pub use setup::{masked_setup, split_setup};
pub use stdout::{check_printed, print, print_message, print_verbatim};
pub use table::{Table, intern};
pub use text::{
    columns, duration, grouped, nearest, number_or_address, percent, place_of, printable,
};
pub use versioned::StoredFormat;
