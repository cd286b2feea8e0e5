//! The exit status for each class of error. Scripts rely on these.

use crate::error::Error;

const FAILURE: u8 = 1;
const USAGE: u8 = 2;
const REGRESSION: u8 = 3;
const GUEST_FAILED: u8 = 4;

pub fn exit_status(error: &Error) -> u8 {
    match error {
        Error::Input(_)
        | Error::Analyzer(_)
        | Error::Binary(_)
        | Error::Qemu(_)
        | Error::Limit(_)
        | Error::File { .. }
        | Error::Reports { .. } => FAILURE,
        Error::Usage(_) => USAGE,
        Error::Regression(_) => REGRESSION,
        Error::Guest(_) => GUEST_FAILED,
        // A case that could not be judged outranks a regression. Its flags come from a file, so a
        // conflict between them is bad input.
        Error::Cases(faults) => {
            let any =
                |statuses: &[u8]| faults.iter().any(|(_, it)| statuses.contains(&exit_status(it)));
            if any(&[FAILURE, USAGE]) {
                FAILURE
            } else if any(&[GUEST_FAILED]) {
                GUEST_FAILED
            } else {
                REGRESSION
            }
        }
    }
}
