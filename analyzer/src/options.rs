use qperf_format::recording::{Sample, Task};

use crate::{Category, Pattern, Replacement, SymbolStyle};

/// What to put a root frame on each stack for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum GroupBy {
    /// No root frame
    #[default]
    None,
    /// The vCPU
    Cpu,
    /// The task that the guest's hook named, or else the address space
    Task,
    /// The privilege level
    Mode,
}

/// How a recording is analyzed and shown. These are also the flags of the command-line tools.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// Also show the stacks that have a frame with this name, or one matching this pattern
    #[arg(long, value_name = "REGEX")]
    pub focus: Option<String>,

    /// Put a root frame on each stack
    #[arg(long, value_name = "WHAT", value_enum, default_value_t)]
    pub group_by: GroupBy,

    /// Use only the samples of this task: an id, a name or an address space. It can be repeated
    #[arg(long, value_name = "TASK", hide_short_help = true)]
    pub task: Vec<String>,

    /// Use only the samples of this vCPU. It can be repeated
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub cpu: Vec<u32>,

    /// Show only the frames that match; repeat it for several patterns
    #[arg(long, value_name = "REGEX", hide_short_help = true)]
    pub keep: Vec<Pattern>,

    /// Leave out the frames that match, and give their cost to their callers
    #[arg(long, value_name = "REGEX", hide_short_help = true)]
    pub remove: Vec<Pattern>,

    /// Rename frames; those that end up with one name become one function
    #[arg(long, value_name = "REGEX=TEXT", hide_short_help = true)]
    pub replace: Vec<Replacement>,

    /// Show calls that repeat back to back only once
    #[arg(long, hide_short_help = true)]
    pub collapse_recursion: bool,

    /// Add up the functions that match under a name, in hotspot_categories.csv
    #[arg(long, value_name = "NAME=REGEX", hide_short_help = true)]
    pub category: Vec<Category>,

    /// How much of a function's path to show
    #[arg(long, value_name = "STYLE", value_enum, default_value_t, hide_short_help = true)]
    pub symbol_style: SymbolStyle,

    /// Show names as the linker has them
    #[arg(long, hide_short_help = true)]
    pub no_demangle: bool,

    /// Leave frames narrower than this out of SVG flame graphs and call trees
    #[arg(long, value_name = "PERCENT", default_value_t = Self::default().min_percent, value_parser = percent, hide_short_help = true)]
    pub min_percent: f64,

    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = Self::default().top, hide_short_help = true)]
    pub top: usize,

    /// Ignore samples taken before this many seconds of host time
    #[arg(long, value_name = "SECONDS", value_parser = non_negative, hide_short_help = true)]
    pub start_sec: Option<f64>,

    /// Ignore samples taken from this many seconds of host time on
    #[arg(long, value_name = "SECONDS", value_parser = non_negative, hide_short_help = true)]
    pub stop_sec: Option<f64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            focus: None,
            group_by: GroupBy::None,
            task: Vec::new(),
            cpu: Vec::new(),
            keep: Vec::new(),
            remove: Vec::new(),
            replace: Vec::new(),
            collapse_recursion: false,
            category: Vec::new(),
            symbol_style: SymbolStyle::Full,
            no_demangle: false,
            min_percent: 0.02,
            top: 10,
            start_sec: None,
            stop_sec: None,
        }
    }
}

impl Options {
    pub(crate) fn leaves_samples_out(&self) -> bool {
        self.start_sec.or(self.stop_sec).is_some() || !self.task.is_empty() || !self.cpu.is_empty()
    }

    pub(crate) fn includes(&self, sample: &Sample) -> bool {
        let seconds = sample.moment.micros as f64 / 1e6;
        let is_task = |wanted: &String| {
            let number = wanted
                .strip_prefix("0x")
                .map_or(wanted.parse(), |digits| u64::from_str_radix(digits, 16));
            match &sample.task {
                Some(Task::Stated { id, name }) => number == Ok(*id) || name == wanted,
                Some(Task::AddressSpace(root)) => number == Ok(*root),
                None => false,
            }
        };
        self.start_sec.is_none_or(|start| seconds >= start)
            && self.stop_sec.is_none_or(|stop| seconds < stop)
            && (self.cpu.is_empty() || sample.cpu.is_some_and(|cpu| self.cpu.contains(&cpu)))
            && (self.task.is_empty() || self.task.iter().any(is_task))
    }
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("write a number that is not negative, such as 1.5")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = non_negative(text.trim_end_matches('%')).ok().filter(|&number| number <= 100.0);
    number.ok_or("write a percentage from 0 to 100, such as 0.5")
}
