//! The phases of a run.

/// One of the three parts into which the workload's start and stop divide a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Everything up to the workload's start.
    Boot,
    Workload,
    /// Everything after the workload's stop.
    Post,
}

impl Phase {
    /// The phases in the order in which they run.
    pub const ALL: [Self; 3] = [Self::Boot, Self::Workload, Self::Post];

    /// The phase's name in file names and reports.
    pub fn name(self) -> &'static str {
        ["boot", "workload", "post"][self as usize]
    }
}
