//! Tests of code beyond one plain kernel: modules, programs, other file formats, and `--symbols`.

mod formats;
mod linux;
mod loading;
mod modules;
mod pieces;
mod programs;
mod search;

pub use loading::{applet, load_address};
