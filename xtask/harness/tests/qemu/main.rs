//! The real program on real QEMU, with guests whose right answer is known beforehand.
//!
//! Tests marked `ignore` download Linux or other QEMU releases; `cargo xtask test --full` runs them.

mod adoption;
mod benchmarks;
mod broken_guests;
mod caches;
mod counted;
mod counts;
mod coverage;
mod damage;
mod disk;
mod early_end;
mod events;
mod failures;
mod files;
mod gate;
mod ignored;
mod kernels;
mod leaks;
mod linux;
mod markers;
mod memory;
mod names;
mod oldest_qemu;
mod one_phase;
mod placement;
mod process;
mod releases;
mod repeatable;
mod schedules;
mod several_events;
mod stacks;
mod support;
mod tasks;
mod timed;
mod typed;
mod viewers;
mod work;
