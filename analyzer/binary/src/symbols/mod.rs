//! Gives addresses their function names and source lines.

mod demangle;
mod dwarf;
mod inlined;
mod symbolizer;

pub use demangle::{demangle, split_outside_brackets};
pub use inlined::inlined_copies;
pub use symbolizer::{SourceFrame, symbolize};
