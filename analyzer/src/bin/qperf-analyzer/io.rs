//! What both commands need of the terminal and of files.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
    match outputs.into_iter().find(|output| inputs.iter().any(|input| is_same_file(input, output)))
    {
        None => Ok(()),
        Some(path) => {
            Err(format!("{} is an input; name another file for the output", path.display()).into())
        }
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
