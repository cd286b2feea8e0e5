//! A probe attaches operations to translated code, and turns what they see into records. Each probe
//! implements [`Probe`] and knows no other probe. A run makes only the probes that it needs.

mod caches;
mod calls;
mod causes;
mod exact;
mod faults;
mod helpers;
mod hooks;
mod instructions;
mod mmio;
mod phases;
mod probe;
mod restarts;
mod switches;
mod sync_points;
mod time;
mod timed;
mod traps;
mod wall;
mod x86_vectors;

pub use caches::Caches;
pub use calls::Calls;
pub use causes::Causes;
pub use exact::{ExactCounts, is_beneath};
pub use faults::Faults;
pub use helpers::HelperJumps;
pub use hooks::Hooks;
pub use instructions::Instructions;
pub use mmio::Mmio;
pub use phases::{Phases, SetDisabled, SplitCounts};
pub use probe::{Probe, Sampling, Translation};
pub use restarts::Restarts;
pub use switches::Switches;
pub use sync_points::SyncPoints;
pub use time::{Halts, Time};
pub use timed::Timed;
pub use traps::Traps;
pub use wall::Wall;
pub use x86_vectors::Gates;
