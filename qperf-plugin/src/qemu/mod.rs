//! A safe face on every version of QEMU's plugin API. All of the plugin's `unsafe` is here.

mod api;
mod block;
mod entry;
mod scoreboard;
mod usage;
mod vcpu;

pub use block::{Block, Callback, DeviceCallback, HostPage, Instruction};
pub use entry::{Host, abandoned_callbacks};
pub use scoreboard::{Scoreboard, Slot};
pub use usage::usage;
pub use vcpu::{RegisterHandle, Vcpu};
