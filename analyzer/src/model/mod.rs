//! A recording with its addresses named. It holds every event, and no option has shaped it.

mod counts;
mod modules;
mod named;
mod names;

pub use counts::ExactCount;
pub use named::Model;
pub use names::{Frame, Name, Naming, Site, SiteId};
