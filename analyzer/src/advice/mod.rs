//! Warns when a profile's figures should not be taken at face value, and says what would help.

mod samples;
mod spans;

use crate::query::Profile;
pub use spans::doubts as doubts_about_spans;

/// Each warning is a sentence with a cause and a cure.
pub fn warnings(profile: &Profile) -> Vec<String> {
    [samples::warnings(profile), spans::doubts(profile), spans::gaps(profile)].concat()
}
