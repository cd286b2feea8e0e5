//! Compiles C-like expressions over a kernel's variables into steps that the plugin can take.

mod compile;
mod entries;
mod error;
mod syntax;
mod types;

pub use compile::Expressions;
pub use error::ExpressionError;
