//! What the gate can find about a case, apart from how a figure stands to its limit. The message of
//! a finding that bars a pass names the cure.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::{Change, Flaw, Key};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};
use qperf_analyzer::internal::text::printable;

use crate::error::{Class, Error};

#[derive(Debug, thiserror::Error)]
pub enum Finding {
    /// A build, a run or the comparison itself failed.
    #[error(transparent)]
    Failed(#[from] Error),
    #[error(transparent)]
    Flawed(Flaw),
    #[error("{}the guest {end}{}", under(*schedule), explain_end(*end, *usual))]
    Ended { schedule: usize, end: GuestEnd, usual: Option<GuestEnd> },
    #[error("{}the guest reset itself and booted again", under(*schedule))]
    Rebooted { schedule: usize },
    #[error(
        "the workload's {edge} was the {usual}, and the guest {end} without reaching the {usual}"
    )]
    BoundaryMissed { edge: &'static str, usual: Trigger, end: GuestEnd },
    /// A version 1 baseline does not say what started or stopped its workload.
    #[error("the base's workload had a {edge}, and this guest {end} without reaching one")]
    UnknownBoundaryMissed { edge: &'static str, end: GuestEnd },
    #[error("the workload shrank and now prints {:?}, so it may have given up; make sure that the \
             guest still does its work", printable(.0))]
    GaveUp(String),
    #[error("the workload shrank, but {0} grew by as much; let the workload wait for that work")]
    Deferred(String),
    #[error(
        "the sides were not measured alike: {what} {}; undo that, or save the baseline again \
         if there is one",
        changed(values)
    )]
    Unlike { what: &'static str, values: [String; 2] },
    /// `near` has the names that the limit may have meant.
    #[error("{}", explain_missing(key, near))]
    Missing { key: Key, near: Vec<String> },
    #[error("the baseline lacks {0}; save it again, or with `diff`, choose another --event")]
    NotInBaseline(String),
    #[error(
        "{0} has no cost of its own, as it is inlined or only calls; keep it out of line, or \
         limit its cost = \"self\" or \"total\""
    )]
    NoOwnCost(String),
    #[error(
        "{0} lasts until post-timeout ends the guest, so no limit can hold it; have the guest \
         power off, or put all that matters between one start and one stop"
    )]
    OpenEnded(String),
    #[error("the baseline {} has no case, so its workload is not checked; restore the case or \
             delete the baseline, or if another config has the case, give that config its own \
             `baselines`", .0.display())]
    BaselineWithoutCase(PathBuf),
    #[error("both sides were built with your one copy of {}, and the change edits {}, which may \
             pin another version of it; make the dependency a submodule, or have `build` fetch it \
             into the repository in place of `include`", dependency.display(), edited.display())]
    SharedDependency { dependency: PathBuf, edited: PathBuf },
    #[error("the base could not be measured: {0}")]
    OfBase(Box<Finding>),
    #[error(
        "the change drops or alters this part of the base's gate, and cannot be held to it: {0}"
    )]
    OfDropped(Box<Finding>),

    // The findings below are only remarks, and bar nothing.
    /// The figures could vary between runs, and each side had only one run.
    #[error(transparent)]
    SpreadUnmeasured(Variation),
    #[error("{}", explain_new_case(.0.as_deref()))]
    NewCase(Option<Box<Finding>>),
    #[error(
        "the base was stored in version 1, so its markers, typed commands and filters are \
         taken to be today's"
    )]
    NoConditions,
    #[error("QEMU's machine {}, which counts as a part of the change", changed(.0))]
    MachineChanged([String; 2]),
    #[error("the case's limits are not the base's, and both hold for this change")]
    LimitsChanged,
    #[error("{name} moved by {}; save the baseline again to hold later changes to that", change.describe())]
    Gain { name: String, change: Change },
}

/// Why figures could vary between runs.
#[derive(Debug, thiserror::Error)]
pub enum Variation {
    #[error(
        "without --deterministic, runs also vary by themselves, which the sampling error leaves out"
    )]
    NotDeterministic,
    #[error(
        "something in the run follows the host, and one run does not show how far that moves the figures"
    )]
    FollowsHost,
    #[error("with one schedule, the figures hold for one order of the vCPUs' time slices")]
    SeveralVcpus,
    #[error(
        "code that was not edited moved, and with one schedule the figures hold for one timing \
         of the timer's ticks"
    )]
    Timing,
}

impl Finding {
    /// The verdict that the finding forces, or `None` if the case can still pass.
    pub fn class(&self) -> Option<Class> {
        match self {
            Self::Failed(error) => Some(error.class()),
            Self::Ended { .. }
            | Self::Rebooted { .. }
            | Self::BoundaryMissed { .. }
            | Self::UnknownBoundaryMissed { .. }
            | Self::Flawed(Flaw::Truncated(_)) => Some(Class::GuestFailed),
            Self::SpreadUnmeasured(_)
            | Self::NewCase(_)
            | Self::NoConditions
            | Self::MachineChanged(_)
            | Self::LimitsChanged
            | Self::Gain { .. } => None,
            _ => Some(Class::Failure),
        }
    }

    /// Whether `Qperf-Accept` lets the finding through. A fault of the change itself can never be
    /// accepted, as the change is the next base.
    pub fn can_be_accepted(&self) -> bool {
        use Finding::{Deferred, GaveUp, OfDropped, SharedDependency};
        self.rules_out_base()
            || matches!(self, OfDropped(_) | GaveUp(_) | Deferred(_) | SharedDependency { .. })
    }

    /// Whether the base's figures are unfit to compare with.
    pub fn rules_out_base(&self) -> bool {
        matches!(self, Self::OfBase(_) | Self::Unlike { .. })
    }

    pub fn of_base(self) -> Self {
        Self::OfBase(self.into())
    }

    /// The finding for a case or a limit that only the base has. A remark stays a remark.
    pub fn of_dropped(self) -> Self {
        if self.class().is_some() { Self::OfDropped(self.into()) } else { self }
    }
}

/// Schedule 0 is the plain run, so only the others are named.
fn under(schedule: usize) -> String {
    if schedule == 0 { String::new() } else { format!("under schedule {schedule}, ") }
}

fn changed(values: &[String; 2]) -> String {
    let [old, new] = values.each_ref().map(|it| printable(if it.is_empty() { "none" } else { it }));
    format!("changed from {old} to {new}")
}

fn explain_end(end: GuestEnd, usual: Option<GuestEnd>) -> String {
    let cure = match end {
        GuestEnd::Status(status) => {
            &format!("; if that means success, set guest-status = {status}")
        }
        GuestEnd::Running => "; if it only takes longer, raise post-timeout",
        GuestEnd::Reset if usual.is_none() => "; if that is how it ends, give the workload a stop",
        GuestEnd::Reset => "",
    };
    usual.map(|usual| format!(", where it usually {usual}")).unwrap_or_default() + cure
}

fn explain_missing(key: &Key, near: &[String]) -> String {
    let what = match key {
        Key::Metric(name) => {
            format!("the run has no metric {name:?}; have the guest print or count it")
        }
        Key::Total { phase, .. } => {
            format!("the run has no {phase} phase; give the case markers or hooks")
        }
        Key::Function { name, phase, .. } => {
            format!("no one function {name:?} ran in the {phase}; correct the limit")
        }
        _ => format!(
            "the run has no figure {:?}; give the case its trace, lock or event",
            key.name("")
        ),
    };
    if near.is_empty() { what } else { what + "\n  candidates: " + &printable(&near.join(", ")) }
}

fn explain_new_case(obstacle: Option<&Finding>) -> String {
    let Some(obstacle) = obstacle else { return "the base does not have this case".into() };
    let reason = String::from_iter(obstacle.to_string().lines().take(1));
    format!("the base has no config for this case as it is now, and cannot run it ({reason})")
}
