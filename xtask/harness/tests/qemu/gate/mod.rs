//! `diff`, `check` and `bisect`.

mod base;
mod bisect;
mod ci_jobs;
mod limits;
mod matrix;
mod project;
mod verdicts;
mod workloads;
