//! Whether one figure is within one limit, and the message that says so. A *schedule* is one fixed
//! timing of a deterministic run, and the spread between schedules is a part of a figure's error.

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
    /// The cost of unedited code changed enough to decide the ruling, as when timer interrupts shift.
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
    /// The limit lies within the figure's error, so the figure could be on either side of it.
    TooCoarse,
    FellByHalf,
    /// A total stayed level only because this function shrank as others grew, as a loop does that
    /// waits for the clock.
    Masked(UneditedFunction),
    /// This function decides the ruling, by a change that one interrupt or console line could cause.
    Shifted(UneditedFunction),
}

/// A function whose cost changed although its source did not change.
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

    /// Whether `Qperf-Accept` waives the ruling. The change's own `min` and `max` cannot be
    /// waived, as every later change would break them too.
    pub fn can_be_accepted(&self) -> bool {
        self.limit.is_dropped || self.limit.rule.bounds.range().contains(&self.change.new)
    }

    fn cure_for_error(&self) -> String {
        match &self.variance_sources[..] {
            _ if self.change.schedule_error <= self.change.error / 2 => {
                "use a shorter period, a longer workload or a wider limit; exact = true also works, \
                 if hooks or functions bound the workload and there is no task or cpu filter"
                    .into()
            }
            [] => "raise `schedules`: four times as many halve the error".into(),
            functions => format!("if these functions only wait, set ignore = {functions:?}"),
        }
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = if self.is_new { "and new".into() } else { self.change.describe_with_error() };
        write!(f, "{} is {}, {change}", self.name, grouped(self.change.new))?;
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
                "; {limit}, which is finer than the measurement, as that can be off by {}; {}",
                grouped(self.change.error),
                self.cure_for_error()
            ),
            Ruling::FellByHalf => f.write_str(
                ": a fall of over half is more often work that was skipped than a gain; make sure \
                 that the guest still does its work",
            ),
            Ruling::Masked(function) => {
                let (change, cure) = (function.describe(), function.cure());
                write!(f, ", but only because {change} while others grew; ")?;
                write!(f, "if it only waits, {cure}, so that it cannot hide growth")
            }
            Ruling::Shifted(function) => {
                let (change, cure) = (function.describe(), function.cure());
                write!(f, "; {limit}, and unedited code decides the result, as {change}; ")?;
                write!(f, "if it only handles timer interrupts or prints, {cure}")
            }
        }
    }
}

impl UneditedFunction {
    fn describe(&self) -> String {
        format!("{} moved by {}", printable(&self.name), self.change.describe())
    }

    /// How to leave the function out of the figures.
    fn cure(&self) -> String {
        match self.calls_work {
            true => "move that code to a function of its own, and put that in `ignore`".into(),
            false => format!("set ignore = [{:?}]", self.name),
        }
    }
}
