//! Builds the two sides of a comparison alike, and apart from each other and from the user's files.

mod audit;
mod build;
mod source;
mod variables;
mod workspace;

pub use audit::audit_in_place;
pub use source::Source;
pub use workspace::Workspace;
