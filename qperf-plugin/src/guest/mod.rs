//! The guest as the plugin sees it: registers, memory, whose code runs where, and its stack.
//! Nothing here knows of samples or events.

mod context;
pub mod cortex_m;
mod devices;
mod endless;
mod eviction;
mod live;
mod locate;
mod machine;
mod old_qemu;
mod origin;
mod paging;
mod point;
mod spaces;
mod tasks;
mod trap_entry;
mod traps;
mod unwind;
mod vcpus;
mod vectors;

pub use context::{Guest, LazyRam};
pub use devices::DeviceGuard;
pub use endless::Link;
pub use eviction::evict_if_full;
pub use live::LiveMachine;
pub use locate::{FileSource, Locator};
pub use machine::Machine;
pub use old_qemu::{HiddenMemory, HiddenRegisters};
pub use origin::Origin;
pub use point::{ALIAS_ALIGNMENT, Point};
pub use tasks::{TaskReader, Viewpoint};
pub use trap_entry::TrapEntry;
pub use traps::{HandlerEntry, TrapFrames};
pub use unwind::{Caller, Unwinder, WalkStart, fold_helpers};
pub use vcpus::{RegisterSet, Vcpus};
pub use vectors::{TrapFrame, Vector, VectorFinder};
