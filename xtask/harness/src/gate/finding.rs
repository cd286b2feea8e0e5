//! The facts that the gate can find about a case, other than how a figure stands to its limit.

use qperf_analyzer::internal::compare::{Change, Flaw, Key};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};

use crate::error::{Class, Error, GitError};

#[derive(Debug)]
pub enum Finding {
    /// A build, a run or the comparison itself failed.
    Failed(Error),
    /// The guest ended badly under this schedule, or otherwise than is `usual`.
    Ended {
        schedule: usize,
        end: GuestEnd,
        usual: Option<GuestEnd>,
    },
    Rebooted {
        schedule: usize,
    },
    /// The guest never came to the workload's start or stop, as it usually does.
    CutMissed {
        edge: &'static str,
        usual: Option<Trigger>,
        end: GuestEnd,
    },
    Flawed(Flaw),
    /// The workload shrank, and printed this line, which the base did not.
    GaveUp(String),
    /// The workload shrank, and this function's cost after it grew by as much.
    Deferred(Key),
    /// The sides differ in how they were measured.
    Unlike {
        what: &'static str,
        values: [String; 2],
    },
    /// The run lacks a figure that a limit names. `near` has what may have been meant.
    Missing {
        key: Key,
        near: Vec<String>,
    },
    NotInBaseline(Key),
    /// A limit is on the own cost of a function that has none, so it could never break.
    NoOwnCost(Key),
    /// A figure covers the time after the workload, and qperf and not the guest ended that.
    OpenEnded(Key),
    OfBase(Box<Finding>),
    /// It is about the base's version of a case or a limit, which the change drops.
    OfDropped(Box<Finding>),

    // The rest bar nothing.
    /// The figures could vary between runs, and each side had one.
    Unmeasured(Variation),
    /// The base lacks the case, or cannot run it for this reason.
    NewCase(Option<Box<Finding>>),
    /// The base is a version 1 baseline, which has no conditions.
    NoConditions,
    /// The sides differ in a way that is part of the change.
    Differs {
        what: &'static str,
        values: [String; 2],
    },
    LimitsChanged,
    /// A figure is well below its baseline.
    Gain(Key, Change),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variation {
    NotDeterministic,
    FollowsHost,
    SeveralVcpus,
    /// Code that was not edited moved, as it does when the timer's ticks shift.
    Timing,
}

impl Finding {
    /// The verdict that it forces, if it bars a pass.
    pub fn class(&self) -> Option<Class> {
        match self {
            Self::Failed(error) => Some(error.class()),
            Self::Ended { .. }
            | Self::Rebooted { .. }
            | Self::CutMissed { .. }
            | Self::Flawed(Flaw::CutShort(_)) => Some(Class::GuestFailed),
            Self::Flawed(_)
            | Self::GaveUp(_)
            | Self::Deferred(_)
            | Self::Unlike { .. }
            | Self::Missing { .. }
            | Self::NotInBaseline(_)
            | Self::NoOwnCost(_)
            | Self::OpenEnded(_)
            | Self::OfBase(_)
            | Self::OfDropped(_) => Some(Class::Failure),
            Self::Unmeasured(_)
            | Self::NewCase(_)
            | Self::NoConditions
            | Self::Differs { .. }
            | Self::LimitsChanged
            | Self::Gain(..) => None,
        }
    }

    /// Whether a maintainer can let it through. What is wrong with the change itself never can be, as
    /// the change is the next base.
    pub fn can_be_accepted(&self) -> bool {
        self.rules_out_base()
            || matches!(self, Self::OfDropped(_) | Self::GaveUp(_) | Self::Deferred(_))
    }

    pub fn rules_out_base(&self) -> bool {
        matches!(self, Self::OfBase(_) | Self::Unlike { .. })
    }

    /// Whether the base would have used a file that is not its own, which no case can excuse.
    pub fn is_of_shared_files(&self) -> bool {
        use GitError::{SharedKernel, SharedSource};
        matches!(self, Self::OfBase(it) if matches!(**it, Self::Failed(Error::Git(SharedKernel(_) | SharedSource(_)))))
    }

    pub fn of_base(self) -> Self {
        Self::OfBase(self.into())
    }
}
