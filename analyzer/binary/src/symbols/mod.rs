//! Gives addresses their function names and source lines.

mod demangle;
mod dwarf;
mod inlined;
mod parameters;
mod sources;
mod split;
mod symbolizer;

pub use demangle::{demangle, split_outside_brackets};
pub(crate) use dwarf::DebugInfo;
pub use dwarf::split_file;
pub use inlined::inlined_copies;
pub use parameters::has_parameters;
pub use sources::source_files;
pub use split::SplitFile;
pub(crate) use split::{Slice, SplitSections};
pub use symbolizer::{DwarfFaults, SourceFrame, symbolize};
