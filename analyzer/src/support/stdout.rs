//! All that qperf prints. A failure of standard output is reported at the end, so that it does not
//! cost a run its files.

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

/// Prints to standard output. A pipe or a terminal may be a CI job's log, so only a file gets the
/// text with any commands to a CI service intact.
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

/// A reader that has left the pipe wants no more, which is no failure.
pub fn print_verbatim(text: &[u8]) {
    let mut output = io::stdout().lock();
    let written = output.write_all(text).and_then(|()| output.flush());
    if let Some(reason) = written.err().filter(|reason| reason.kind() != ErrorKind::BrokenPipe) {
        FAILURE.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(reason);
    }
}

/// Fails if something could not be printed since this was last asked.
pub fn check_printed() -> Result<(), Error> {
    let failure = FAILURE.lock().unwrap_or_else(PoisonError::into_inner).take();
    failure.map_or(Ok(()), |reason| Err(Error::Write { path: "standard output".into(), reason }))
}
