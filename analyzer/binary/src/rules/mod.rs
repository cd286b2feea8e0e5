//! Builds a file's code map, which is all that the plugin knows of the file: its code bytes, and an
//! unwind rule for every address.
//!
//! The sources of rules are, in order of trust: Linux's ORC tables, DWARF call frame information
//! (CFI), and derivation from the instructions. Derived rules also replace CFI that contradicts the
//! code. Arm's exception tables fill what is left.

mod analysis;
mod backward;
mod calls;
mod cfi;
mod derive;
mod exidx;
mod forward;
mod map;
mod orc;
mod state;
mod table;
mod traps;

pub use map::code_map;
pub(crate) use map::joined;
pub use traps::Traps;
