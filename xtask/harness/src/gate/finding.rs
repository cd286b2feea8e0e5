//! A *finding* is anything that the gate notices about a case, other than a broken limit. Most fail
//! the case, and their messages name the cure. The *base* is the baseline or commit that the change
//! is compared with. A *schedule* is one fixed timing of a deterministic run's interrupts and vCPUs.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::{Change, Flaw, Key, MemoryFigure};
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
    #[error("{}the shell's prompt did not come back after the typed command, as it usually does; \
             if the command only takes longer, raise post-timeout", under(*schedule))]
    PromptMissed { schedule: usize },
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
    #[error(
        "the workload shrank, but {0} grew by as much, so the work may only have moved out of \
         the measured phase; make the workload wait until that work finishes"
    )]
    Deferred(String),
    #[error(
        "the base and the change were measured with different settings: {what} {}; restore the \
         setting, or if the base is a baseline, save it again",
        changed(values)
    )]
    Unlike { what: &'static str, values: [String; 2] },
    #[error(
        "the benchmark {0:?} is gone, and work that is skipped is no gain; make sure that the guest still runs it"
    )]
    BenchmarkGone(String),
    /// `near` has the names that the limit may have meant.
    #[error("{}", explain_missing(key, near))]
    Missing { key: Key, near: Vec<String> },
    #[error("the baseline lacks {0}; save it again, or with `diff`, choose another --event")]
    NotInBaseline(String),
    #[error(
        "{0} has no cost in its own machine code, as it is inlined or only calls others; keep it \
         out of line, or give the limit cost = \"self\" to count its inlined copies too, or \
         cost = \"total\" to count its callees as well"
    )]
    NoOwnCost(String),
    #[error(
        "{0} lasts until post-timeout ends the guest, so the timeout decides its cost and it \
         cannot have a limit; make the guest power off, or include that work in the workload"
    )]
    OpenEnded(String),
    #[error("the baseline {} has no case, so its workload is not checked; restore the case or \
             delete the baseline\n  if the case is in another config, give that config its own \
             `baselines` folder", .0.display())]
    BaselineWithoutCase(PathBuf),
    #[error("the base and the change were built with your one copy of {}, but the change edits {}, \
             which may pin another version; make the dependency a submodule, or have `build` \
             fetch it into the repository in place of any `include`", dependency.display(), edited.display())]
    SharedDependency { dependency: PathBuf, edited: PathBuf },
    #[error("the base could not be measured: {0}")]
    OfBase(Box<Finding>),
    #[error(
        "the change drops or alters this case or limit, and the base's cannot be enforced: {0}"
    )]
    OfDropped(Box<Finding>),

    // The findings below are only remarks, and never fail a case.
    /// The figures could vary between runs, and each side had only one run.
    #[error(transparent)]
    SpreadUnmeasured(Variation),
    #[error("{}", explain_new_case(.0.as_deref()))]
    NewCase(Option<Box<Finding>>),
    #[error(
        "the base was stored in version 1, so its markers, typed commands and filters are \
         assumed to match this run's"
    )]
    NoConditions,
    #[error(
        "the base was stored without its work and its waiting apart, so whole totals are judged; \
         save it or record it again"
    )]
    NoWork,
    #[error("QEMU's machine {}, which counts as a part of the change", changed(.0))]
    MachineChanged([String; 2]),
    #[error("the change edits the case's limits, so both the old and the new limits are enforced")]
    LimitsChanged,
    #[error(
        "the benchmarks or their amounts have changed, so each is judged and their workload's total is not"
    )]
    SuiteChanged,
    #[error("{name} moved by {}; save the baseline again, so that later changes cannot \
             lose that gain", change.describe())]
    Gain { name: String, change: Change },
}

/// Why figures could vary between runs.
#[derive(Debug, thiserror::Error)]
pub enum Variation {
    #[error(
        "without --deterministic, runs also vary by themselves, which the sampling error leaves out"
    )]
    NotDeterministic,
    #[error("something in the run depends on the host, so another run may give other figures")]
    DependsOnHost,
    #[error(
        "the figures are for one order of the vCPUs' time slices; --schedules measures several"
    )]
    SeveralVcpus,
    #[error(
        "the cost changed in code where qperf sees no edit, as when timer interrupts shift; \
         --schedules measures several timings"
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
            | Self::PromptMissed { .. }
            | Self::BoundaryMissed { .. }
            | Self::UnknownBoundaryMissed { .. }
            | Self::Flawed(Flaw::Truncated(_)) => Some(Class::GuestFailed),
            Self::SpreadUnmeasured(_)
            | Self::NewCase(_)
            | Self::NoConditions
            | Self::NoWork
            | Self::MachineChanged(_)
            | Self::LimitsChanged
            | Self::SuiteChanged
            | Self::Gain { .. } => None,
            _ => Some(Class::Failure),
        }
    }

    /// Whether `Qperf-Accept` waives the finding. A failure of the change's own run is never waived,
    /// as the change is the next base, and every later check would fail on it.
    pub fn can_be_accepted(&self) -> bool {
        use Finding::{Deferred, GaveUp, OfDropped, SharedDependency};
        self.rules_out_base()
            || matches!(
                self,
                OfDropped(_)
                    | Self::BenchmarkGone(_)
                    | GaveUp(_)
                    | Deferred(_)
                    | SharedDependency { .. }
            )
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
        GuestEnd::Status(code) => &format!("; if that means success, set guest-status = {code}"),
        GuestEnd::Running => "; if it only takes longer, raise post-timeout",
        GuestEnd::Reset if usual.is_none() => "; if that is its end, set stop-marker or stop-at",
        GuestEnd::Reset => "",
    };
    usual.map(|usual| format!(", where it usually {usual}")).unwrap_or_default() + cure
}

fn explain_missing(key: &Key, near: &[String]) -> String {
    let what = match key {
        Key::Metric(name) => {
            format!("the run has no metric {name:?}; have the guest print or count it")
        }
        Key::Waiting { phase } => {
            format!(
                "waiting is known only for a {phase} whose instructions are counted with their stacks; set exact = true"
            )
        }
        Key::Total { .. } if key.benchmark().is_some() => {
            format!(
                "no benchmark matches {:?}; correct the limit",
                key.benchmark().unwrap_or_default()
            )
        }
        Key::Total { phase, .. } => {
            format!("the run has no {phase} phase; set start-marker and stop-marker, or use hooks")
        }
        Key::Function { name, phase, .. } => {
            format!("{name:?} matches no function of the {phase}, or several; correct the limit")
        }
        Key::Memory { figure, .. } => {
            let cure = match figure {
                MemoryFigure::Flash | MemoryFigure::Ram => {
                    "leave `elf` out for the first ELF, or name another"
                }
                MemoryFigure::Stack => {
                    "it needs memory = true, and a `name` from `stacks` in report.json"
                }
                MemoryFigure::Margin => {
                    "it needs memory = true, and a task whose stack has a known size"
                }
                MemoryFigure::Heap | MemoryFigure::Leaks => {
                    "it needs memory = true, and `allocator` for one that is not known"
                }
            };
            format!("the run has no figure {:?}; {cure}", key.name(""))
        }
        _ => format!(
            "the run has no figure {:?}; set the `trace`, `lock` or `event` that records it",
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
