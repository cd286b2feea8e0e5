//! Follows values through machine code, to tell which loops only wait and which functions were edited.
//!
//! `operation` says what one instruction reads and writes, and `graph` finds a function's loops.
//! `round` follows the values through one round of a loop, and `waiting` rules on the result.

mod callees;
mod code;
mod digest;
mod graph;
mod operation;
mod predicates;
mod risc;
mod round;
mod value;
mod waiting;
mod x86;

pub use code::Code;
pub use waiting::WaitingLoop;
