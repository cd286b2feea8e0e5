//! A probe attaches operations to translated code, and turns what they see into records. Each is one
//! file that implements [`Probe`] and knows no other. A probe that a run does not need is not made.

mod calls;
mod cuts;
mod exact;
mod helpers;
mod holds;
mod hooks;
mod instructions;
mod mmio;
mod probe;
mod switches;
mod traps;
mod wall;

pub use calls::Calls;
pub use cuts::{Cuts, Cutter};
pub use exact::ExactCounts;
pub use helpers::HelperJumps;
pub use holds::Holds;
pub use hooks::Hooks;
pub use instructions::Instructions;
pub use mmio::Mmio;
pub use probe::{Probe, Sampling, Translation};
pub use switches::Switches;
pub use traps::Traps;
pub use wall::Wall;
