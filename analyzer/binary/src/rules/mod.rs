//! Flattens everything that says how to unwind an ELF's code into the plugin's code map.
//!
//! In order of trust: Linux's ORC tables, DWARF call frame information (CFI), and rules derived
//! from the instructions. The last also replace CFI that contradicts the code. Arm's
//! exception tables fill what is left.

mod backward;
mod calls;
mod cfi;
mod derive;
mod exidx;
mod forward;
mod map;
mod orc;
mod state;
mod survey;
mod table;
mod traps;

pub use map::code_map;
pub(crate) use map::joined;
pub use traps::Traps;
