//! `diff`, `check` and `bisect`.

mod accepting;
mod base;
mod bisect;
mod ci_jobs;
mod limits;
mod matrix;
mod project;
mod sides;
mod verdicts;
mod workloads;

pub use project::Project;
