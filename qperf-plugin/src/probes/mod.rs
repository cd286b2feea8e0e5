//! A probe attaches operations to translated code, and turns what they see into records. Each is one
//! file that implements [`Probe`] and knows no other. A probe that a run does not need is not made.

mod caches;
mod calls;
mod causes;
mod cuts;
mod exact;
mod faults;
mod gates;
mod helpers;
mod holds;
mod hooks;
mod instructions;
mod mmio;
mod probe;
mod restarts;
mod switches;
mod time;
mod timed;
mod traps;
mod wall;

pub use caches::Caches;
pub use calls::Calls;
pub use causes::Causes;
pub use cuts::{Cuts, Cutter, SetResting};
pub use exact::{ExactCounts, is_beneath};
pub use faults::Faults;
pub use gates::Gates;
pub use helpers::HelperJumps;
pub use holds::Holds;
pub use hooks::Hooks;
pub use instructions::Instructions;
pub use mmio::Mmio;
pub use probe::{Probe, Sampling, Translation};
pub use restarts::Restarts;
pub use switches::Switches;
pub use time::{Halts, Time};
pub use timed::Timed;
pub use traps::Traps;
pub use wall::Wall;
