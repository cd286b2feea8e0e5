//! Whether one figure is within one limit, and the message that says so. A *schedule* is one fixed
//! timing of a deterministic run, and the spread between schedules is a part of a figure's error.

use std::fmt;

use qperf_analyzer::internal::compare::{Change, WorkChange};
use qperf_analyzer::internal::run::RUN_UNIT;
use qperf_analyzer::internal::text::{grouped, printable};

use super::limits::AppliedLimit;
use crate::error::Class;

const WORK_CURE: &str = "qperf tells work from timing only in instructions that both sides counted with \
                         their stacks, so judge those, or accept it";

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
    /// More runs could not change the ruling.
    pub is_sure: bool,
    /// If this is there, `change` is that of the work.
    pub work: Option<WorkChange>,
    /// Why the work or the memory changed, as a clause, and a sentence on where else to look.
    pub cause: Option<String>,
    pub hint: Option<&'static str>,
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
    /// The work stayed level while this function's loop made other rounds, and no run has tested whether
    /// the clock paces that loop.
    MayBePaced(String),
    /// One call of this function decides the ruling, and the workload's moment may have decided that call.
    OddCall(String),
    /// This function decides the ruling, by a change that one interrupt or console line could cause.
    Shifted(UneditedFunction),
}

/// A function whose cost changed although its source did not change.
#[derive(Debug, PartialEq)]
pub struct UneditedFunction {
    pub name: String,
    pub change: Change,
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
        self.limit.is_dropped
            || self.work.is_some()
            || self.limit.bounds().range().contains(&self.change.new)
    }

    fn cure_for_error(&self) -> &'static str {
        if self.change.schedule_error > self.change.error / 2 {
            "use a longer workload, or raise `schedules`: four times as many halve the error"
        } else if self.work.is_some() {
            "use a longer workload or a wider limit, or bound the workload with hooks, functions or stop-count"
        } else {
            "use a shorter period, a longer workload or a wider limit; exact = true also works, \
             if hooks or functions bound the workload and there is no task or cpu filter"
        }
    }

    fn describe_work(&self, work: &WorkChange) -> String {
        let Self { name, change, cause, .. } = self;
        let cause = cause.as_ref().map(|cause| format!(", because {cause}")).unwrap_or_default();
        let subject = if work.is_paced { ", whose length the clock sets," } else { "" };
        let size = match (change.percent().map(f64::abs), change.delta() > 0) {
            _ if change.delta() == 0 => {
                return format!("the same work in {name}{subject} costs the same");
            }
            (Some(percent), is_more) => {
                let digits = (1.0 - percent.log10().floor()).clamp(2.0, 12.0) as usize;
                format!("{percent:.digits$}% {}", if is_more { "more" } else { "less" })
            }
            (None, _) => "more".into(),
        };
        let sign = if change.delta() > 0 { "+" } else { "-" };
        let error =
            if change.error > 0 { format!(" ± {}", grouped(change.error)) } else { String::new() };
        format!(
            "the same work in {name}{subject} costs {size} ({sign}{}{error} instructions){cause}",
            grouped(change.size())
        )
    }

    /// For a pass, the end of a sentence on the slowdown that it could have missed.
    pub fn describe_blind_spot(&self) -> Option<String> {
        let (size, function) =
            self.work.as_ref()?.blind_spot.as_ref().filter(|_| !self.is_identical)?;
        let percent = *size as f64 * 100.0 / self.change.base.max(1) as f64;
        Some(format!(
            "; the runs vary, so they could hide up to {percent:.2}% in how much {} loops or calls",
            printable(function)
        ))
    }
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = if self.is_new { "and new".into() } else { self.change.describe_with_error() };
        match &self.work {
            Some(work) if !matches!(self.ruling, Ruling::MayBePaced(_)) => {
                f.write_str(&self.describe_work(work))?
            }
            _ if self.limit.rule.key.memory().is_some() => {
                let cause =
                    self.cause.as_ref().map(|it| format!(", with {it}")).unwrap_or_default();
                write!(f, "{}: {} bytes, {change}{cause}", self.name, grouped(self.change.new))?
            }
            _ => write!(f, "{} is {}, {change}", self.name, grouped(self.change.new))?,
        }
        let units = self.limit.units.as_ref().filter(|it| it.amount > 1 || it.unit != RUN_UNIT);
        let per = units.map(|it| format!(" per {}", it.singular())).unwrap_or_default();
        if let Some(units) = units.filter(|_| !matches!(self.ruling, Ruling::MayBePaced(_))) {
            let base = (self.change.delta() != 0).then(|| units.text_of(self.change.base) + " → ");
            write!(
                f,
                "; that is {}{}{per}",
                base.unwrap_or_default(),
                units.text_of(self.change.new)
            )?;
        }
        let per = if self.limit.rule.bounds.is_relative() { "" } else { &per };
        let whose = if self.limit.is_dropped { "the base's" } else { "the" };
        let limit = format!("{whose} limit is {}{per}", self.limit.rule.bounds);
        match &self.ruling {
            Ruling::Holds => {
                write!(f, "; {limit}{}", self.describe_blind_spot().unwrap_or_default())
            }
            Ruling::Broken => {
                write!(f, "; {limit}{}", self.hint.map(|it| format!(". {it}")).unwrap_or_default())
            }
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
            Ruling::MayBePaced(function) => write!(
                f,
                ", but the loop of {} made another number of rounds, as one does that runs until a \
                 deadline; record with --schedules 2, which tests for that if the guest also runs at half its speed, or accept it",
                printable(function)
            ),
            Ruling::OddCall(function) => write!(
                f,
                "; {limit}, and one call of {} decides the result, which may be a periodic job that the \
                 workload caught by starting at another moment; start and stop the workload at that job, or accept it",
                printable(function)
            ),
            Ruling::Masked(function) => {
                write!(f, ", but only because {function} while others grew; {WORK_CURE}")
            }
            Ruling::Shifted(function) => {
                write!(
                    f,
                    "; {limit}, and unedited code decides the result, as {function}; {WORK_CURE}"
                )
            }
        }
    }
}

impl fmt::Display for UneditedFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} moved by {}", printable(&self.name), self.change.describe())
    }
}
