//! The [`Context`] of a sample or a count.

use qperf_format::arch::Mode;

use crate::window::Phase;

/// All that a query can select samples by, apart from their stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the recording's interned tasks.
    pub task: Option<u32>,
}
