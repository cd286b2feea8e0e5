//! The [`Options`] of a query: which samples to use, how to name frames, and which frames to show.

use std::ops::Range;

use clap::{Args, FromArgMatches, ValueEnum};
use qperf_format::recording::Task;

use super::patterns::{Category, Pattern, Replacement};
use super::style::SymbolStyle;
use crate::suite::Per;

/// What to group stacks by. Each group gets a root frame of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum GroupBy {
    /// No root frame
    #[default]
    None,
    /// The vCPU
    Cpu,
    /// The task, or the address space where tasks are not known
    Task,
    /// The privilege level
    Mode,
    /// The file whose code ran: the kernel, a module, a program or a library
    Module,
}

/// How a recording is analyzed and shown. These are also the flags of the command-line tools.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// Also show the stacks with a frame that has this name or matches it
    #[arg(long, value_name = "REGEX")]
    pub focus: Option<String>,

    /// Leave out FN and all that it calls; repeatable
    #[arg(long, value_name = "FN")]
    pub ignore: Vec<String>,

    /// Count FN's own instructions as waiting, where --exact does not find that by itself; repeatable
    #[arg(long, value_name = "FN", hide_short_help = true)]
    pub waiting: Vec<String>,

    /// Give costs for each call of a function (call:FN), each unit of its argument (call:FN,weight=argN,unit=byte) or each unit of a metric
    #[arg(long, value_name = "WHAT", hide_short_help = true)]
    pub per: Option<Per>,
    /// Add a root frame
    #[arg(
        long,
        value_name = "WHAT",
        value_enum,
        default_value_t,
        hide_default_value = true,
        hide_short_help = true
    )]
    pub group_by: GroupBy,

    /// Use only this task: an id, a name or an address space. It can be repeated
    #[arg(long, value_name = "TASK", hide_short_help = true)]
    pub task: Vec<String>,

    /// Use only this vCPU. It can be repeated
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

    /// Leave frames narrower than this out of SVG flame graphs and call trees; 0 keeps all
    #[arg(long, value_name = "PERCENT", default_value_t = 0.02, value_parser = percent, hide_short_help = true)]
    pub min_percent: f64,

    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 10, hide_short_help = true)]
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
        Self::of_flags(&[]).expect("every flag has a default")
    }
}

impl Options {
    pub(crate) fn leaves_samples_out(&self) -> bool {
        self.start_sec.or(self.stop_sec).is_some() || !self.task.is_empty() || !self.cpu.is_empty()
    }

    /// Whether the options filter out some samples. Which samples remain is then a matter of chance, so
    /// even the total cost of boot or of the workload has a sampling error.
    pub(crate) fn picks_samples(&self) -> bool {
        self.leaves_samples_out() || !self.ignore.is_empty()
    }

    /// The range of host time whose samples are used.
    pub(crate) fn seconds(&self) -> Range<f64> {
        self.start_sec.unwrap_or(0.0)..self.stop_sec.unwrap_or(f64::INFINITY)
    }

    pub(crate) fn includes(&self, cpu: Option<u32>, task: Option<&Task>) -> bool {
        (self.cpu.is_empty() || cpu.is_some_and(|cpu| self.cpu.contains(&cpu)))
            && self.includes_task(task)
    }

    pub(crate) fn includes_task(&self, task: Option<&Task>) -> bool {
        let is_task = |wanted: &String| {
            let hexadecimal = wanted.strip_prefix("0x");
            let number = hexadecimal.map_or(wanted.parse(), |it| u64::from_str_radix(it, 16));
            match task {
                Some(Task::Stated { id, name }) => number == Ok(*id) || name == wanted,
                Some(Task::AddressSpace(root)) => number == Ok(*root),
                Some(Task::Observed { id, name, address_space }) => {
                    name == wanted
                        || number.is_ok_and(|it| [*id, *address_space].contains(&Some(it)))
                }
                Some(Task::Nobody) | None => false,
            }
        };
        self.task.is_empty() || self.task.iter().any(is_task)
    }

    /// The options on which a comparison depends, as flags that can be stored and parsed again.
    #[doc(hidden)]
    pub fn comparison_flags(&self) -> Vec<String> {
        // A new option does not compile until it is listed here, as ignored (`_`) or as compared.
        let Self {
            focus: _,
            category: _,
            min_percent: _,
            top: _,
            ignore,
            waiting,
            per,
            group_by,
            task,
            cpu,
            keep,
            remove,
            replace,
            collapse_recursion,
            symbol_style,
            no_demangle,
            start_sec,
            stop_sec,
        } = self;
        let patterns = |patterns: &[Pattern]| patterns.iter().map(|it| it.0.to_string()).collect();
        let seconds = |seconds: &Option<f64>| seconds.iter().map(f64::to_string).collect();
        let valued: [(_, Vec<String>); 12] = [
            ("ignore", ignore.clone()),
            ("waiting", waiting.clone()),
            ("per", per.iter().map(Per::to_string).collect()),
            ("group-by", unless_default(group_by)),
            ("symbol-style", unless_default(symbol_style)),
            ("task", task.clone()),
            ("cpu", cpu.iter().map(u32::to_string).collect()),
            ("keep", patterns(keep)),
            ("remove", patterns(remove)),
            ("replace", replace.iter().map(Replacement::rule).collect()),
            ("start-sec", seconds(start_sec)),
            ("stop-sec", seconds(stop_sec)),
        ];
        let valued = valued.into_iter().flat_map(|(flag, values)| {
            values.into_iter().map(move |value| format!("--{flag}={value}"))
        });
        let switches =
            [("--collapse-recursion", collapse_recursion), ("--no-demangle", no_demangle)];
        valued.chain(switches.into_iter().filter(|it| *it.1).map(|it| it.0.into())).collect()
    }

    pub(crate) fn of_flags(flags: &[String]) -> Result<Self, clap::Error> {
        let parser = Self::augment_args(clap::Command::new("options").no_binary_name(true));
        Self::from_arg_matches(&parser.try_get_matches_from(flags)?)
    }
}

fn unless_default<T: ValueEnum + Default + PartialEq>(value: &T) -> Vec<String> {
    let name = value.to_possible_value().map(|value| value.get_name().into());
    if *value == T::default() { Vec::new() } else { Vec::from_iter(name) }
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("write a number that is not negative, such as 1.5")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = non_negative(text.trim_end_matches('%')).ok().filter(|&number| number <= 100.0);
    number.ok_or("write a percentage from 0 to 100, such as 0.5")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_of_a_comparison_come_back_from_their_flags() {
        let flags = "--ignore=a::b --waiting=poll --per=call:f,weight=arg1,unit=byte --group-by=task --symbol-style=short --task=-a --task=7 --cpu=1 --keep=a=b \
            --remove=^-- --replace=x==$1 --start-sec=0.1 --stop-sec=2 --collapse-recursion --no-demangle";
        let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
        assert_eq!(Options::of_flags(&flags).unwrap().comparison_flags(), flags);
        assert_eq!(Options::default().comparison_flags(), [""; 0]);
    }
}
