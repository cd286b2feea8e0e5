//! Adds up a recording in one pass, as unnamed addresses. Nothing here opens an executable.

mod benchmarks;
mod console;
mod context;
mod counts;
mod heap;
mod metrics;
mod path_counts;
mod places;
mod profile;
mod samples;
mod spans;
mod timeline;

pub use context::Context;
pub use counts::{CountsByPlace, Executions, UnusableCounts};
pub use heap::{HeapScope, LiveBlocks, RawHeap, ScopeBlocks};
pub use path_counts::CountsByPath;
pub use places::{Place, PlaceId, Places, RawPath, TRAP, task_label};
pub use profile::{Contents, RawProfile, Reading, open_recording};
pub use samples::{EventSamples, SampleStats};
pub use spans::{
    Distribution, MAX_KEYS, MAX_LOCKS, MAX_SLICES, Row, RowKey, Slice, SlowSpan, Spans,
};
pub use timeline::{Amount, Tick, Timeline, merge_equal};
