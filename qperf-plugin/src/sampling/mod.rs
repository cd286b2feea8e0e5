//! Takes and stores samples, without knowing which event asks for them.
//!
//! Each host thread that runs guest code has a [`Sampler`], which counts its instructions and
//! buffers its samples. So there is one for each vCPU, or one for all where they share a thread.

mod capture;
mod clock;
mod countdown;
mod edges;
mod identity;
mod marks;
mod output;
mod picker;
mod returning;
mod sampler;
mod samplers;
mod shared_thread;
mod switch;
mod tasks;
mod timekeeper;
mod typing;

pub use clock::{Clock, Console};
pub use countdown::Countdowns;
pub use edges::{EdgeTarget, KnownEdges};
pub use marks::Marks;
pub use output::{CHUNK_BYTES, Output};
pub use picker::Picker;
pub use sampler::Sampler;
pub use samplers::Samplers;
pub use shared_thread::SharedThread;
pub use switch::{Runner, Switch, TaskKey};
pub use timekeeper::{Stamp, Timekeeper};
pub use typing::Typing;
