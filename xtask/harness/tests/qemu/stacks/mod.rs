//! Call chains, on guests whose call graphs are known.

mod calls;
mod devices;
mod small_code;
mod traps;

pub use calls::{calls, is_right, percent_right};
pub use traps::record_traps;
