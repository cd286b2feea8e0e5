//! The input of the reports that cover a whole run: the run, and a profile of each of its events.

use crate::query::Profile;
use crate::run::Run;

#[derive(Clone, Copy)]
pub struct RunProfiles<'a> {
    /// The event that the run folder's files show.
    pub profile: &'a Profile,
    /// The run's other events, for the few files that cover all events.
    pub others: &'a [Profile],
    pub run: &'a Run,
}

impl<'a> RunProfiles<'a> {
    /// The profiles of all the events, starting with the one that is shown.
    pub fn events(&self) -> impl Iterator<Item = &'a Profile> + use<'a> {
        [self.profile].into_iter().chain(self.others)
    }
}

/// The warnings about another event that the shown one does not have too.
pub fn own_warnings<'a>(other: &'a Profile, shown: &Profile) -> Vec<&'a String> {
    other.warnings().iter().filter(|warning| !shown.warnings().contains(warning)).collect()
}
