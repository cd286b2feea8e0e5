//! A probe attaches operations to translated code, and turns what they see into records. Each probe
//! implements [`Probe`] and knows no other probe. A run makes only the probes that it needs.

mod caches;
mod calls;
mod causes;
mod endless;
mod exact;
mod faults;
mod helpers;
mod hooks;
mod instructions;
mod mmio;
mod phases;
mod probe;
mod restarts;
mod return_sites;
mod switches;
mod sync_points;
mod time;
mod timed;
mod traps;
mod vector_tables;
mod wall;

pub use caches::{Caches, CountMiss};
pub use calls::Calls;
pub use causes::Causes;
pub use endless::EndlessFunctions;
pub use exact::{ExactCounts, Source, Tally};
pub use faults::Faults;
pub use helpers::HelperJumps;
pub use hooks::Hooks;
pub use instructions::{Instructions, OnWalk};
pub use mmio::Mmio;
pub use phases::{Phases, SetDisabled, SplitCounts};
pub use probe::{Probe, Sampling, Translation};
pub use restarts::Restarts;
pub use switches::Switches;
pub use sync_points::SyncPoints;
pub use time::{Halts, Time};
pub use timed::Timed;
pub use traps::Traps;
pub use vector_tables::VectorTables;
pub use wall::Wall;
