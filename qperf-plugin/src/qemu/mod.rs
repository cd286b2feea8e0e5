//! A safe wrapper for every version of QEMU's plugin API. All of the plugin's `unsafe` is here.

mod access;
mod api;
mod block;
mod callback;
mod entry;
mod main_loop;
mod ram;
mod scoreboard;
mod usage;
mod vcpu;
pub mod waiting;

pub use access::MemoryAccess;
pub use api::Slot;
pub use block::{Block, HostPage, Instruction};
pub use callback::{AccessCallback, Callback, panicked_callbacks};
pub(crate) use entry::export_plugin;
pub use entry::{Host, Info, Plugin, install, translate_anew};
pub use main_loop::MainLoop;
pub use ram::Ram;
pub use scoreboard::Scoreboard;
pub use usage::usage;
pub use vcpu::{RegisterHandle, Vcpu};
