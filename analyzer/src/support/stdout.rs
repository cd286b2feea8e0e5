//! Everything that qperf prints goes through this file. A failure to print is remembered and
//! reported at the end, so that a run still gets its files.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::ci_log::without_commands;
use super::error::Error;

static FAILURE: Mutex<Option<io::Error>> = Mutex::new(None);
static IS_FILE: LazyLock<bool> = LazyLock::new(|| {
    let output = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    output.and_then(|it| it.metadata()).is_ok_and(|it| it.is_file())
});

/// Prints to standard output. A pipe or a terminal may be a CI job's log, so any text that a CI
/// service would take for a command is escaped, unless the output is a file.
pub fn print(text: &(impl AsRef<[u8]> + ?Sized)) {
    match *IS_FILE {
        true => print_verbatim(text.as_ref()),
        false => print_verbatim(&without_commands(text.as_ref())),
    }
}

/// Prints a line to standard error, which a CI service reads for commands too.
pub fn print_message(text: &str) {
    let _ = io::stderr().write_all(&without_commands(format!("{text}\n").as_bytes()));
}

/// Prints the bytes unchanged. A closed pipe, as after `| head`, does not count as a failure.
pub fn print_verbatim(text: &[u8]) {
    let mut output = io::stdout().lock();
    let written = output.write_all(text).and_then(|()| output.flush());
    if let Err(reason) = written
        && reason.kind() != ErrorKind::BrokenPipe
    {
        FAILURE.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(reason);
    }
}

/// Fails if any output could not be printed since the last call.
pub fn check_printed() -> Result<(), Error> {
    let failure = FAILURE.lock().unwrap_or_else(PoisonError::into_inner).take();
    failure.map_or(Ok(()), |reason| Err(Error::Write { path: "standard output".into(), reason }))
}
