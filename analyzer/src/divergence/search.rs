//! Walks the [`Step`]s of two runs side by side, up to the first sign that the runs differ.

use super::steps::Step;
use crate::support::Error;

/// Where two runs diverge: somewhere after `agreed`, and no later than `next`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DivergencePoint {
    /// The last step that both runs have, unless their first steps differ already.
    pub agreed: Option<Step>,
    /// Each run's next step, if the run went on that long. The two are equal if only the consoles
    /// differ.
    pub next: [Option<Step>; 2],
}

impl DivergencePoint {
    /// Stops at the first steps that differ, or that come after the consoles' first difference. If
    /// there are no such steps, the point is at the end of the runs.
    pub fn find(
        [mut first, mut other]: [impl Iterator<Item = Result<Step, Error>>; 2],
        console_difference: Option<u64>,
    ) -> Result<Self, Error> {
        let is_past = |step: &Step| console_difference.is_some_and(|at| step.moment.console > at);
        let mut agreed = None;
        loop {
            match [first.next().transpose()?, other.next().transpose()?] {
                [Some(one), Some(another)] if one == another && !is_past(&one) => {
                    agreed = Some(one)
                }
                next => return Ok(Self { agreed, next }),
            }
        }
    }

    /// Whether the runs agree for as long as both have steps.
    pub fn is_at_end(&self) -> bool {
        self.next.iter().any(Option::is_none)
    }

    /// Whether the runs' next steps are equal, or both runs have ended.
    pub fn steps_agree(&self) -> bool {
        self.next[0] == self.next[1]
    }

    /// The earlier of the two next steps, by which the runs have diverged.
    pub fn end(&self) -> Option<&Step> {
        self.next.iter().flatten().min_by_key(|step| progress(step))
    }

    /// A key that sorts points by how far the runs got. Points at the end of a run come last.
    pub fn order(&self) -> impl Ord + use<> {
        (self.is_at_end(), self.end().is_none(), self.end().map(progress))
    }
}

/// How far a run had got. If instructions are not counted, the console and the marks give the order.
fn progress(step: &Step) -> (u64, u64, u64) {
    (step.moment.instructions, step.moment.console, step.moment.marks)
}

#[cfg(test)]
mod tests {
    use qperf_format::recording::Moment;

    use super::*;

    /// Each letter is the stack of a step. A step takes ten instructions, and prints one byte.
    fn point(runs: [&str; 2], console_difference: Option<u64>) -> DivergencePoint {
        let step = |(index, stack): (u64, u8)| {
            let moment = Moment { instructions: index * 10, console: index, ..Moment::default() };
            Ok(Step { moment, digest: stack.into(), ..Step::default() })
        };
        DivergencePoint::find(runs.map(|run| (1..).zip(run.bytes()).map(step)), console_difference)
            .unwrap()
    }

    fn range(point: &DivergencePoint) -> [Option<u64>; 2] {
        [point.agreed.as_ref(), point.end()].map(|step| Some(step?.moment.instructions))
    }

    #[test]
    fn a_fork_is_at_the_first_difference_even_if_the_runs_meet_again() {
        let point = point(["abcde", "abxde"], Some(4));
        assert_eq!(range(&point), [Some(20), Some(30)]);
        assert!(!point.steps_agree() && !point.is_at_end());
    }

    #[test]
    fn consoles_can_diverge_before_the_steps() {
        let point = point(["abcde", "abcdx"], Some(1));
        assert_eq!(range(&point), [Some(10), Some(20)]);
        assert!(point.steps_agree());
    }

    #[test]
    fn a_run_that_only_goes_on_for_longer_diverges_at_the_end() {
        let (longer, same, early) =
            (point(["ab", "abc"], None), point(["a", "a"], None), point(["abcd", "abcx"], None));
        assert!(longer.is_at_end() && !longer.steps_agree());
        assert!(same.is_at_end() && same.steps_agree());
        assert!(early.order() < longer.order() && longer.order() < same.order());
    }
}
