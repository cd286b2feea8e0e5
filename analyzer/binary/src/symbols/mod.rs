//! Gives addresses their function names and source lines.

mod demangle;
mod dwarf;
mod inlined;
mod parameters;
mod sources;
mod split;
mod symbolizer;

pub use demangle::{demangle, split_outside_brackets};
pub(crate) use dwarf::{DebugInfo, Slice, units};
pub(crate) use inlined::LONGEST_CHAIN;
pub use inlined::inlined_copies;
pub use parameters::{Parameter, ParameterKind, has_parameters, parameter};
pub use sources::source_files;
pub(crate) use split::SplitSections;
pub use split::{SplitFile, split_file};
pub use symbolizer::{DwarfDefects, SourceFrame, symbolize};
