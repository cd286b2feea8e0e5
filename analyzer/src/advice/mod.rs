//! Warns when a profile's figures should not be taken at face value, and says what would help.

mod samples;
mod spans;

use crate::query::Profile;
pub use spans::timing_warnings;

/// Each warning is a sentence with a cause and a cure.
pub fn warnings(profile: &Profile) -> Vec<String> {
    let heap = Vec::from_iter(profile.checked_heap().err());
    [samples::warnings(profile), timing_warnings(profile), spans::missing_figures(profile), heap]
        .concat()
}
