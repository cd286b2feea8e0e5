//! `check` and `bisect`: the commands that run the cases of `qperf.toml` and judge them.

mod base;
mod bisect;
mod blame;
mod cases;
mod check;
mod measure;
mod merge;
mod past;
mod pool;
mod publish;
mod toolchain;
mod verdict;

pub use bisect::Bisect;
pub use check::Check;
