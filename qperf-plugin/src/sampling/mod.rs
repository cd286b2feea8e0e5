//! A sampler is the clock and the sample buffer of one host thread: of one vCPU, or of all vCPUs where
//! they share a thread. Samplers take and store samples, and do not know what asks for them.

mod clock;
mod countdown;
mod identity;
mod marks;
mod output;
mod returning;
mod sampler;
mod samplers;
mod schedule;
mod shares;
mod steps;
mod tasks;
mod timekeeper;
mod typing;

pub use clock::{Clock, Console};
pub use countdown::Countdowns;
pub use marks::Marks;
pub use output::{CHUNK_BYTES, Output};
pub use sampler::Sampler;
pub use samplers::Samplers;
pub use schedule::Schedule;
pub use shares::Shares;
pub use steps::{Destination, Steps};
pub use timekeeper::{Stamp, Timekeeper};
pub use typing::Typing;
