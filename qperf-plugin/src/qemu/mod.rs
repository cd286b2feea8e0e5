//! A safe face on every version of QEMU's plugin API. All of the plugin's `unsafe` is here.

mod access;
mod api;
mod block;
mod entry;
mod guard;
mod main_loop;
mod ram;
mod scoreboard;
mod usage;
mod vcpu;
pub mod waiting;

pub use access::MemoryAccess;
pub use api::Slot;
pub use block::{AccessCallback, Block, Callback, HostPage, Instruction};
pub(crate) use entry::export_plugin;
pub use entry::{Host, Info, Plugin, install, translate_anew};
pub use guard::abandoned_callbacks;
pub use main_loop::MainLoop;
pub use ram::Ram;
pub use scoreboard::Scoreboard;
pub use usage::usage;
pub use vcpu::{RegisterHandle, Vcpu};
