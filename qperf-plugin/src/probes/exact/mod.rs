//! Counts how often every instruction runs beneath each call path, for `--exact`. The same
//! stacks show a timed run where tasks switch, and `--memory` who uses the stack and the heap.
//!
//! Code is divided into *segments*, and each pair of a call path and a segment has a *counter*. A
//! counter *links* to the counters that came next before, so most segments cost one comparison. Where
//! no link fits, the *follower* works out from the *shadow stack* what the guest has done: a call, a
//! return, a trap or a switch of tasks.

mod agreement;
mod allocators;
mod contexts;
mod counters;
mod cpu;
mod follower;
mod heap;
mod parked;
mod paths;
mod probe;
mod running_task;
mod segments;
mod shadow_stack;
mod site;
mod sp_probe;
mod sp_reads;
mod stack_frames;
mod stack_table;
mod stack_watch;
mod switches;
mod target;
mod thread;

pub use counters::{Source, Tally};
pub use probe::ExactCounts;
