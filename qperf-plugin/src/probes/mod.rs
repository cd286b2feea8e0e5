//! A probe attaches operations to translated code, and turns what they see into records. Each is one
//! file that implements [`Probe`] and knows no other. A probe that a run does not need is not made.

mod calls;
mod exact;
mod hooks;
mod instructions;
mod marked_functions;
mod mmio;
mod probe;
mod wall;

pub use calls::Calls;
pub use exact::{CONSOLE_POLL_PERIOD, ExactCounts};
pub use hooks::Hooks;
pub use instructions::{Instructions, Poll};
pub use marked_functions::MarkedFunctions;
pub use mmio::Mmio;
pub use probe::{Probe, Sampling, Translation};
pub use wall::Wall;
