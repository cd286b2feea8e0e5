//! The exit status for each class of error. Scripts rely on these.

use crate::error::{Class, Error};

pub fn exit_status(error: &Error) -> u8 {
    match error.class() {
        Class::Failure => 1,
        Class::Usage => 2,
        Class::Regression => 3,
        Class::GuestFailed => 4,
    }
}
