//! The guest as the plugin sees it: registers, memory, whose code runs where, and its stack.
//! Nothing here knows of samples or events.

mod context;
mod devices;
mod entrances;
mod live;
mod locate;
mod machine;
mod memo;
mod paging;
mod point;
mod spaces;
mod tasks;
mod traps;
mod unwind;
mod vcpus;

pub use context::{Guest, LazyRam, Origin};
pub use devices::DeviceGuard;
pub use entrances::{Entrance, Entrances, Interrupted};
pub use live::LiveMachine;
pub use locate::{FileSource, Locator};
pub use machine::Machine;
pub use memo::with_room;
pub use point::{ALIAS_ALIGNMENT, Point};
pub use tasks::{TaskReader, Viewpoint};
pub use traps::{HandOver, TrapFrames};
pub use unwind::{Call, EXCEPTION_RETURNS, Unwinder, fold_helpers};
pub use vcpus::{RegisterSet, Vcpus};
