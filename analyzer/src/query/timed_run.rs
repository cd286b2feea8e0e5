//! What a profile knows of a timed run: its calls and locks, its task switches and its traps.

use qperf_format::arch::Cause;

use super::profile::Profile;
use super::selection::Selection;
use super::timings::Timings;

impl Profile {
    /// The traced calls and locks. `None` if nothing was timed, or for a focus if some stacks are missing.
    pub(crate) fn timings(&self, selection: Selection) -> Option<&Timings> {
        let spans = self.spans()?;
        (selection != Selection::Focus || spans.timing.has_all_stacks).then_some(())?;
        let cached = &self.sums[selection.index()].timings;
        Some(cached.get_or_init(|| Timings::new(&self.model, spans, self.options(), selection)))
    }

    /// The clock that timed the calls, "guest" or "host", if the run timed anything.
    pub(crate) fn clock_name(&self) -> Option<&'static str> {
        Some(self.settings().timing.as_ref()?.instruction_shift.map_or("host", |_| "guest"))
    }

    /// The timings of each phase, and of the focus.
    pub(crate) fn all_timings(&self) -> impl Iterator<Item = &Timings> + Clone {
        self.selections().into_iter().filter_map(|selection| self.timings(selection))
    }

    /// The number of task switches, if recorded. The focus has none, since switches have no stacks.
    pub(crate) fn task_switches(&self, selection: Selection) -> Option<u64> {
        let spans = self.spans()?;
        let is_known =
            selection != Selection::Focus && !spans.lacks_vcpus && !spans.has_unseen_switches;
        is_known.then(|| selection.phase_indexes().map(|phase| spans.switches[phase]).sum())
    }

    /// The number of traps with each cause, for the event `trap`. Named causes are listed even at zero.
    pub(crate) fn counts_by_cause(&self, selection: Selection) -> Vec<(Cause, u64)> {
        let mut counts = Vec::from(Cause::NAMED.map(|(cause, _)| (cause, 0)));
        // Options may rename or remove the frame with the cause, so the raw stacks are used.
        for (stack, amount) in self.raw_samples(selection) {
            let label = self.raw().places.label_on(stack);
            let Some(cause) = label.and_then(Cause::named) else { continue };
            match counts.iter_mut().find(|it| it.0 == cause) {
                Some((_, count)) => *count += amount.weight,
                None => counts.push((cause, amount.weight)),
            }
        }
        counts
    }
}
