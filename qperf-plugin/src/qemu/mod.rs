//! A safe wrapper for every version of QEMU's plugin API. All of the plugin's `unsafe` is here.

mod access;
mod api;
mod block;
mod callback;
mod cpu_object;
mod entry;
mod identity;
mod main_loop;
mod per_thread;
mod program;
mod ram;
mod scoreboard;
mod thread_bytes;
mod threads;
mod usage;
mod vcpu;
pub mod waiting;
mod walk_hang;

pub use access::MemoryAccess;
pub use block::{Block, HostPage, Instruction};
pub use callback::{AccessCallback, Callback, panicked_callbacks};
pub use cpu_object::{CpuObject, CurrentCpu, Field, Tables};
pub(crate) use entry::export_plugin;
pub use entry::{Host, Info, Plugin, install, translate_anew};
pub use identity::{IdentifiedCallback, Identity};
pub use main_loop::MainLoop;
pub use per_thread::{PerThread, zeroed_table};
pub use program::ProcessMemory;
pub use ram::Ram;
pub use scoreboard::Scoreboard;
pub use thread_bytes::ThreadBytes;
pub use threads::Threads;
pub use usage::usage;
pub use vcpu::{RegisterHandle, Vcpu};
pub use walk_hang::WalkHang;
