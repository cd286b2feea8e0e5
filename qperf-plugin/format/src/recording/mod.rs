//! The recording is the file that the plugin writes and the analyzer reads. It has a magic number
//! and a version, and then one checksummed chunk for each record. Every chunk can be decoded alone.
//! `docs/formats.md` describes the bytes.

mod chunk;
mod counts;
mod header;
mod mark;
mod memory;
mod module;
mod path_counts;
mod paths;
mod reader;
mod records;
mod sample;
mod sample_codec;
mod span;
mod stack_codec;
#[cfg(test)]
mod tests;
mod times;
mod version1;

pub use chunk::Chunk;
pub use counts::{Counts, InstructionCount, SplitPoint};
pub use header::{Header, MAGIC, VERSION};
pub use mark::{MAX_MARKS, Mark, MarkKind};
pub use memory::{Blocks, HeapChange, HeapChanges, StackFrames, StackKind, StackUse};
pub use module::{Map, Module, Role};
pub use path_counts::{Agreement, Difference, Instructions, PathCount, PathCounts, TaskDetail};
pub use paths::{CallPath, MAX_PATHS, PathId, Paths, Transfer};
pub use reader::{OpenError, Reader};
pub use records::{Counter, Disabled, Record, Summary, Unread};
pub use sample::{IDLE, Moment, STALLED, Sample, TRANSLATING, Task, Value, WalkEnd};
pub use sample_codec::{SampleDecoder, SampleEncoder};
pub use span::{Span, SpanDecoder, SpanEncoder, SpanKind};
pub use times::Times;
