//! The phases of a run.

/// One of the three stretches into which markers or hooks cut a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Up to the workload's start.
    Boot,
    /// From its start to its stop.
    Workload,
    /// After its stop.
    Post,
}

impl Phase {
    /// In the order in which they run.
    pub const ALL: [Self; 3] = [Self::Boot, Self::Workload, Self::Post];

    /// Its name in file names and reports.
    pub fn name(self) -> &'static str {
        ["boot", "workload", "post"][self as usize]
    }
}
