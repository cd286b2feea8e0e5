//! A recording with its addresses named. It holds every event, and all that takes an executable to
//! find out, such as which code is ignored.

mod counts;
mod ignored;
mod listing;
mod locks;
mod lookup;
mod modules;
mod named;
mod names;
mod sources;

pub use counts::{ExactCount, ExactCounts};
pub use ignored::Fate;
pub use listing::{Listed, Listing, Wanted};
pub use named::Model;
pub use names::{Frame, Name, Naming, Site, SiteId};
pub use sources::{SOURCES_FILE, Sources};
