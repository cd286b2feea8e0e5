//! Errors, files, interning tables and text for people. Every other layer may use these.

mod ci_log;
mod error;
mod files;
mod invocation;
mod setup;
mod stack_table;
mod stacks;
mod stdout;
mod table;
mod text;
mod versioned;

pub use ci_log::without_commands;
pub use error::{Error, with_cure};
pub use files::{gzip, json, read_text, write_and_rename, write_atomically};
pub use invocation::{invocation, set_invocation};
pub use setup::{masked_setup, split_setup};
pub use stack_table::{ROOT, StackRow, StackTable};
pub use stacks::{OTHER, Stacks};
pub use stdout::{check_printed, print, print_message, print_verbatim};
pub use table::{Map, Table, heaviest_first, insert, intern};
pub use text::{
    columns, duration, file_and_line, grouped, nearest, number_or_address, percent, printable,
    share, text_columns,
};
pub use versioned::StoredFormat;
