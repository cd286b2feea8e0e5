//! `--phase`, for the commands that print one part of a run.

use qperf_analyzer::{Phase, Selection};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PhaseFlag {
    #[value(name = "run")]
    Whole,
    Boot,
    Workload,
    Post,
}

impl From<PhaseFlag> for Selection {
    fn from(flag: PhaseFlag) -> Self {
        match flag {
            PhaseFlag::Whole => Self::Whole,
            PhaseFlag::Boot => Self::Phase(Phase::Boot),
            PhaseFlag::Workload => Self::Phase(Phase::Workload),
            PhaseFlag::Post => Self::Phase(Phase::Post),
        }
    }
}
