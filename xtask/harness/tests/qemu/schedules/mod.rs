//! `--schedules`, and what `--repeat` says of runs that differ.

mod parting;
mod spread;
