//! `--schedules`, and what `--repeat` says of runs that differ.

mod divergence;
mod spread;
