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

/// A switch runs no more instructions than this after the unwinder can see the next task's stack.
const LONGEST_RESTORE: u64 = 512;

#[derive(Default)]
pub struct Checks {
    /// Differences that a switch of tasks may yet explain, each with the thread's instruction count
    /// and the walked stack.
    pending: Vec<(Difference, u64, Vec<Location>)>,
    same: u64,
    same_so_far: u64,
    differences: BTreeMap<Difference, u64>,
}

impl Checks {
    /// `counted` has the callers, innermost first, and `root` is the path's outermost function.
    /// `walked` is leaf first. Its walk ended for the reason `end`, at the instruction count `now`.
    pub fn compare(
        &mut self,
        locator: &Locator,
        mut counted: impl Iterator<Item = (Place, Transfer)>,
        root: Option<Code>,
        walked: &[Location],
        (end, now): (WalkEnd, u64),
    ) {
        self.give_up_before(now.saturating_sub(LONGEST_RESTORE));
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
                    let difference = Difference { frame, counted_caller, walked_caller: theirs };
                    return match end {
                        WalkEnd::Root => self.pending.push((difference, now, walked.into())),
                        _ => self.add(difference),
                    };
                }
            }
        }
    }

    /// Called after a switch, with the callers of the next task. The last instructions of a switch
    /// count for the task that leaves, but the unwinder already finds these callers.
    pub fn compare_with_next(
        &mut self,
        counted: impl Iterator<Item = (Place, Transfer)>,
        now: u64,
    ) {
        self.give_up_before(now.saturating_sub(LONGEST_RESTORE));
        if self.pending.is_empty() {
            return;
        }
        let counted = Vec::from_iter(counted);
        let fits = |(_, _, walked): &mut (_, _, Vec<Location>)| {
            let is_same = |((site, transfer), frame): (&(Place, Transfer), &Location)| {
                site.location == *frame || *transfer == Transfer::Trap
            };
            walked.len() > counted.len()
                && !counted.is_empty()
                && counted.iter().rev().zip(walked.iter().rev()).all(is_same)
        };
        self.same += self.pending.extract_if(.., fits).count() as u64;
    }

    /// Counts the pending differences from before this instruction count.
    fn give_up_before(&mut self, instructions: u64) {
        let old = Vec::from_iter(self.pending.extract_if(.., |it| it.1 < instructions));
        old.into_iter().for_each(|(difference, ..)| self.add(difference));
    }

    fn add(&mut self, difference: Difference) {
        let is_full = self.differences.len() >= MOST_DIFFERENCES
            && !self.differences.contains_key(&difference);
        let first = self.differences.keys().next().copied();
        *self.differences.entry(first.filter(|_| is_full).unwrap_or(difference)).or_default() += 1;
    }

    /// Adds the results since the last call to `agreement`.
    pub fn take(&mut self, agreement: &mut Agreement) {
        self.give_up_before(u64::MAX);
        let Self { same, same_so_far, differences, .. } = std::mem::take(self);
        agreement.same += same;
        agreement.same_so_far += same_so_far;
        agreement.differences.extend(differences);
    }
}
