//! Standard output, whose failure is reported at the end so that it does not cost a run its files.

use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, PoisonError};

use super::error::Error;

static FAILURE: Mutex<Option<io::Error>> = Mutex::new(None);

/// A reader that has left the pipe wants no more, which is no failure.
pub fn print(text: &(impl AsRef<[u8]> + ?Sized)) {
    let mut output = io::stdout().lock();
    let written = output.write_all(text.as_ref()).and_then(|()| output.flush());
    if let Some(reason) = written.err().filter(|reason| reason.kind() != ErrorKind::BrokenPipe) {
        FAILURE.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(reason);
    }
}

/// Fails if something could not be printed since this was last asked.
pub fn check_printed() -> Result<(), Error> {
    let failure = FAILURE.lock().unwrap_or_else(PoisonError::into_inner).take();
    failure.map_or(Ok(()), |reason| Err(Error::Write { path: "standard output".into(), reason }))
}
