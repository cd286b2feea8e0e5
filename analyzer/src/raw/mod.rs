//! A recording as addresses, added up in one pass. Nothing here opens an executable.

mod console;
mod counts;
mod metrics;
mod places;
mod profile;
mod spans;
mod tally;
mod timeline;

pub use counts::{Runs, UnusableCounts};
pub use places::{Place, PlaceId, Places, TRAP};
pub use profile::{RawProfile, Reading};
pub use spans::{Distribution, MAX_KEYS, MAX_LOCKS, MAX_SLICES, Row, RowKey, Slice, Slow, Spans};
pub use tally::{Context, Facts};
pub use timeline::{Amount, Tick, Timeline, merge_equal};
