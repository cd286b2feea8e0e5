//! Builds the two sides of a comparison, the base and the change, in the same way. Each side is kept
//! apart from the other and from the user's files.

mod audit;
mod build;
mod dependencies;
mod source;
mod variables;
mod workspace;

pub use audit::refuse_stale_kernel;
pub use source::Source;
pub use workspace::Workspace;
