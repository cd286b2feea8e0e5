//! `profile.pb.gz`: the whole run for pprof, with a sample type for each event, and with phase, vCPU
//! and mode as labels.

mod builder;
mod messages;

pub use builder::gzipped;
