//! Gives addresses their function names and source lines.

mod demangle;
mod dwarf;
mod symbolizer;

pub use demangle::{demangle, split_outside_brackets};
pub use symbolizer::{SourceFrame, symbolize};
