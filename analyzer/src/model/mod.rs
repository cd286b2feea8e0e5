//! The [`Model`]: a recording with its addresses named. It holds every event, and everything else
//! that needs an executable to work out, such as which code is ignored.

mod counts;
mod coverage;
mod handlers;
mod ignored;
mod listing;
mod locks;
mod loops;
mod modules;
mod named;
mod names;
mod paths;
mod sources;
mod stack_bounds;
mod symbolize;

pub use counts::{ExactCount, ExactCounts};
pub use ignored::IgnoreOutcome;
pub use listing::{CodeToList, Disassembled, Listing};
pub use loops::Role;
pub use modules::Image;
pub use named::Model;
pub use names::{Frame, Name, Naming, Site, SiteId};
pub use paths::Entrance;
pub use sources::{SOURCES_FILE, Sources};
