//! Compares the shadow stack with the stack that the unwinder walked for a sample. The two are found
//! in different ways, so each checks the other on any guest.

use std::collections::BTreeMap;

use qperf_format::address::{Code, Location};
use qperf_format::arch::Mode;
use qperf_format::recording::{Agreement, Difference, Transfer, WalkEnd};

use super::segments::Place;
use crate::guest::Locator;

/// Past this many different places, further differences are added to the first place.
const MOST_DIFFERENCES: usize = 10_000;

#[derive(Default)]
pub struct Checks {
    same: u64,
    same_so_far: u64,
    differences: BTreeMap<Difference, u64>,
}

impl Checks {
    /// `counted` has the callers, innermost first, and `root` is the path's outermost function. `walked` is leaf first, and its walk ended for the reason `end`.
    pub fn compare(
        &mut self,
        locator: &Locator,
        mut counted: impl Iterator<Item = (Place, Transfer)>,
        root: Option<Code>,
        walked: &[Location],
        end: WalkEnd,
    ) {
        for (depth, &frame) in walked.iter().enumerate() {
            let (ours, theirs) = (counted.next(), walked.get(depth + 1).copied());
            match (ours, theirs) {
                (_, None) if end != WalkEnd::Root => return self.same_so_far += 1,
                (None, None) => return self.same += 1,
                // A root that has left by a tail call is still found through its last call's link.
                (None, Some(it))
                    if depth + 2 == walked.len()
                        && root.is_some()
                        && Place::new(locator, it, Mode::Unknown).function == root =>
                {
                    return self.same += 1;
                }
                // Firmware in no module may have started the code that a walk takes for the root.
                (Some((Place { function: None, .. }, _)), None) => return self.same_so_far += 1,
                (Some((site, Transfer::Call)), Some(it)) if site.location == it => {}
                // The two may differ on whether the interrupted instruction is the last or the next.
                (Some((site, Transfer::Trap)), Some(it))
                    if site.function == Place::new(locator, it, site.mode).function => {}
                _ => {
                    let counted_caller = ours.map(|(site, _)| site.location);
                    return self.add(Difference { frame, counted_caller, walked_caller: theirs });
                }
            }
        }
    }

    fn add(&mut self, difference: Difference) {
        let is_full = self.differences.len() >= MOST_DIFFERENCES
            && !self.differences.contains_key(&difference);
        let first = self.differences.keys().next().copied();
        *self.differences.entry(first.filter(|_| is_full).unwrap_or(difference)).or_default() += 1;
    }

    /// Adds the results since the last call to `agreement`.
    pub fn take(&mut self, agreement: &mut Agreement) {
        let Self { same, same_so_far, differences } = std::mem::take(self);
        agreement.same += same;
        agreement.same_so_far += same_so_far;
        agreement.differences.extend(differences);
    }
}
