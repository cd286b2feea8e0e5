//! Traced calls and locks in each kind of report.

pub mod csv;
pub mod json;
pub mod markdown;
pub mod terminal;
