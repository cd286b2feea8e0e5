//! The table of the kinds of event that a run can sample, with each kind's name, unit and defaults.

use crate::cache::Level;

/// The unit says "modelled" so that every output tells the user that misses were not measured.
const MISSES: &str = "modelled misses";

/// What an event samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Instructions,
    /// Host time.
    Wall,
    /// Accesses to devices.
    Mmio,
    /// Entries to a function.
    Call,
    /// Entries to a function, each weighed by one of its arguments.
    WeighedCall,
    /// Samples that another profiler or a later qperf took.
    Foreign,
    /// Time in which a task was switched out. Each sleep is stored with its start and its length.
    OffCpu,
    /// Exceptions, interrupts and system calls.
    Trap,
    /// Misses in one level of the cache model.
    Miss(Level),
    /// Instructions and misses, each with its weight.
    Cycles,
}

impl EventKind {
    /// A kind's index here is its number in a recording, so a new kind goes last.
    pub(super) const ALL: [Self; 13] = [
        Self::Instructions,
        Self::Wall,
        Self::Mmio,
        Self::Call,
        Self::WeighedCall,
        Self::Foreign,
        Self::OffCpu,
        Self::Trap,
        Self::Miss(Level::Instructions),
        Self::Miss(Level::Data),
        Self::Miss(Level::Last),
        Self::Miss(Level::Tlb),
        Self::Cycles,
    ];

    /// The name, the unit and the default period.
    fn row(self) -> (&'static str, &'static str, u64) {
        match self {
            Self::Instructions => ("instructions", "instructions", 100_000),
            Self::Wall => ("wall", "nanoseconds", 1_000_000),
            Self::Mmio => ("mmio", "accesses", 1),
            Self::Call | Self::WeighedCall => ("call:FN", "calls", 1),
            Self::Foreign => ("imported", "samples", 1),
            Self::OffCpu => ("off-cpu", "nanoseconds", 1),
            Self::Trap => ("trap", "traps", 1),
            // Misses in the last level and the TLB are rarer than those in a first level.
            Self::Miss(level @ (Level::Last | Level::Tlb)) => (level.event_name(), MISSES, 100),
            Self::Miss(level) => (level.event_name(), MISSES, 1000),
            Self::Cycles => ("cycles", "modelled cycles", 100_000),
        }
    }

    /// What the `events` command says of the kind. `--event` cannot name a kind that has no text.
    pub fn meaning(self) -> Option<&'static str> {
        Some(match self {
            Self::Instructions => "guest instructions, repeatable; the default",
            Self::Wall => "host time per vCPU, with time halted as [idle]; --freq HZ sets the rate",
            Self::Mmio => "each access to a device, x86 ports included",
            Self::Call => "each entry to a function; --weight arg0 weighs it by an argument",
            Self::WeighedCall | Self::Foreign => return None,
            Self::OffCpu => "time in which a task was switched out, on the stack that it left",
            Self::Trap => "each exception, interrupt and system call, by its cause",
            Self::Miss(Level::Instructions) => {
                "fetches that miss a vCPU's first-level cache; --cache sets the model"
            }
            Self::Miss(Level::Data) => "loads and stores that miss a vCPU's first-level cache",
            Self::Miss(Level::Last) => "fetches, loads and stores that miss the shared last level",
            Self::Miss(Level::Tlb) => "fetches, loads and stores that miss a vCPU's TLB",
            Self::Cycles => "instructions and misses, added up by --cycle-weight",
        })
    }

    /// The kinds that `--event` can name.
    pub fn selectable() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|kind| kind.meaning().is_some())
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn unit(self) -> &'static str {
        self.row().1
    }

    pub fn default_period(self) -> u64 {
        self.row().2
    }

    /// Whether the event comes from the cache model.
    pub fn is_modelled(self) -> bool {
        matches!(self, Self::Miss(_) | Self::Cycles)
    }

    /// Whether occurrences are rare enough that each is a sample, unless a period is given.
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Mmio | Self::Call | Self::WeighedCall | Self::OffCpu | Self::Trap)
    }
}
