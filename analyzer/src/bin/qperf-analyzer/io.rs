//! Errors, warnings and the check against overwriting an input, which both commands share.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub use qperf_analyzer::internal::text::print;
use qperf_analyzer::internal::text::{print_message, printable};

pub type Failure = Box<dyn std::error::Error>;

pub fn warn(warning: &str) {
    print_message(&format!("warning: {}", printable(warning)));
}

pub fn refuse_overwriting<'a>(
    inputs: &[&PathBuf],
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Failure> {
    let identity = |path: &PathBuf| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let inputs = Vec::from_iter(inputs.iter().filter_map(|input| identity(input)));
    let is_input = |output: &&PathBuf| identity(output).is_some_and(|it| inputs.contains(&it));
    let Some(path) = outputs.into_iter().find(is_input) else { return Ok(()) };
    Err(format!("{} is an input; name another file for the output", path.display()).into())
}
