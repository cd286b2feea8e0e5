//! How one figure stands to one limit, and the sentence that says so.

use std::fmt;

use qperf_analyzer::internal::compare::Change;
use qperf_analyzer::internal::text::{grouped, printable};

use super::limits::AppliedLimit;
use crate::error::Class;

pub struct Judgement {
    pub limit: AppliedLimit,
    /// The figure's name in reports, such as "workload".
    pub name: String,
    pub change: Change,
    /// The base lacks the figure, so only `min` and `max` apply.
    pub is_new: bool,
    /// Both sides did the same work to the last instruction, so the figure has no error.
    pub is_identical: bool,
    /// Code that was not edited moved by enough to decide the ruling, as when timer ticks shift.
    pub may_be_timing: bool,
    /// The functions that explain the spread between schedules.
    pub variance_sources: Vec<String>,
    pub ruling: Ruling,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Holds,
    Broken,
    /// A total is within its error, but its functions grew by this much beyond their own errors.
    BrokenByFunctions(u64),
    /// The figure's error reaches past the limit.
    TooCoarse,
    FellByHalf,
    /// A total stayed level only because this function shrank as others grew, as a loop does that
    /// waits for the clock.
    Masked(UneditedFunction),
    /// This function decides the ruling, with a move that one interrupt or line of text could make.
    Shifted(UneditedFunction),
}

/// A function whose cost moved although its source did not change.
#[derive(Debug, PartialEq)]
pub struct UneditedFunction {
    pub name: String,
    pub change: Change,
    /// The function calls real work, which `ignore` would hide along with it.
    pub calls_work: bool,
}

impl Judgement {
    /// The verdict that the ruling forces, or `None` if the limit holds.
    pub fn class(&self) -> Option<Class> {
        match self.ruling {
            Ruling::Holds => None,
            Ruling::Broken | Ruling::BrokenByFunctions(_) => Some(Class::Regression),
            _ => Some(Class::Failure),
        }
    }

    /// Whether `Qperf-Accept` lets the ruling through. The change's own `min` and `max` cannot be
    /// waived, as every later change would break them too.
    pub fn can_be_accepted(&self) -> bool {
        self.limit.is_dropped || self.limit.rule.bounds.range().contains(&self.change.new)
    }

    fn cure_for_error(&self) -> String {
        match &self.variance_sources[..] {
            _ if self.change.schedule_error <= self.change.error / 2 => {
                "count it with exact = true, between hooks or functions and with no task or cpu, \
                 or else use a shorter period, a longer workload or a wider limit"
                    .into()
            }
            [] => "set more schedules: four times as many halve the error".into(),
            functions => format!("if these functions only wait, set ignore = {functions:?}"),
        }
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moved = if self.is_new { "and new".into() } else { self.change.describe_with_doubt() };
        write!(f, "{} is {}, {moved}", self.name, grouped(self.change.new))?;
        let whose = if self.limit.is_dropped { "the base's" } else { "the" };
        let limit = format!("{whose} limit is {}", self.limit.rule.bounds);
        match &self.ruling {
            Ruling::Holds | Ruling::Broken => write!(f, "; {limit}"),
            Ruling::BrokenByFunctions(growth) => {
                let growth = grouped(*growth);
                write!(f, ", but its functions grew by {growth} beyond their own errors; {limit}")
            }
            Ruling::TooCoarse => write!(
                f,
                "; {limit}, which is finer than the measurement: that can be off by {}; {}",
                grouped(self.change.error),
                self.cure_for_error()
            ),
            Ruling::FellByHalf => f.write_str(
                ": a fall of over half is more often work that was skipped than a gain; make sure \
                 that the guest still does its work",
            ),
            Ruling::Masked(function) => {
                let [name, moved, cure] = function.words();
                write!(f, ", but only as {name} moved by {moved} while others grew; ")?;
                write!(f, "if it only waits, {cure}, and the limit will see the work")
            }
            Ruling::Shifted(function) => {
                let [name, moved, cure] = function.words();
                write!(f, "; {limit}, and {name} decides that with {moved}, though it was not ")?;
                write!(f, "edited; if it only follows the timer or prints, {cure}")
            }
        }
    }
}

impl UneditedFunction {
    /// The function's name, its change, and how to leave it out.
    fn words(&self) -> [String; 3] {
        let cure = match self.calls_work {
            true => "move that code to a function of its own, and put that in `ignore`".into(),
            false => format!("set ignore = [{:?}]", self.name),
        };
        [printable(&self.name).into(), self.change.describe(), cure]
    }
}
