//! The flags that say what is sampled, and the plugin's settings that follow from them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qperf_analyzer::internal::{Binary, Trigger, WindowSpec, find_function};
use qperf_format::arch::Arch;
use qperf_format::settings::{
    Callchain, Event, MAX_DEPTH, MAX_MODULES, MAX_PERIOD, Module, Settings, Watch,
};

use crate::error::Error;

const DEFAULT_PERIOD: u64 = 100_000;
const DEFAULT_MAX_DEPTH: u32 = 256;
const DEFAULT_FREQUENCY: u64 = 1000;
const MAX_FREQUENCY: u64 = 20_000;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Each event's name, unit and meaning.
pub const EVENTS: [[&str; 3]; 4] = [
    ["instructions", "instructions", "guest instructions, repeatable; the default"],
    [
        "wall",
        "nanoseconds",
        "host time per vCPU, with time halted as [idle]; --freq HZ sets the rate",
    ],
    ["mmio", "accesses", "each access to a device, x86 ports included"],
    ["call:FN", "calls", "each entry to a function; --weight arg0 weighs it by an argument"],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventName {
    Instructions,
    Wall,
    Mmio,
    Call(String),
}

fn event_name(text: &str) -> Result<EventName, String> {
    Ok(match (text, text.strip_prefix("call:")) {
        ("instructions", _) => EventName::Instructions,
        ("wall", _) => EventName::Wall,
        ("mmio", _) => EventName::Mmio,
        (_, Some(function)) if !function.is_empty() => EventName::Call(function.into()),
        _ => return Err(format!("the events are {}", EVENTS.map(|[name, ..]| name).join(", "))),
    })
}

fn argument_index(text: &str) -> Result<u8, &'static str> {
    text.strip_prefix("arg")
        .and_then(|index| index.parse().ok())
        .ok_or("write arg0 for the first argument, arg1 for the second, and so on")
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SamplingFlags {
    /// What is sampled: instructions, wall, mmio or call:FN [default: instructions]
    #[arg(long, value_name = "NAME", value_parser = event_name)]
    pub event: Option<EventName>,

    /// Sample host time, this many times a second
    #[arg(long, value_name = "HZ", hide_short_help = true, conflicts_with = "period", value_parser = clap::value_parser!(u64).range(1..=MAX_FREQUENCY))]
    pub freq: Option<u64>,

    /// Weigh each call by an argument, such as arg0
    #[arg(long, value_name = "ARG", hide_short_help = true, value_parser = argument_index)]
    pub weight: Option<u8>,

    /// Events per sample [default: 100000 instructions, or every access or call]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_PERIOD))]
    pub period: Option<u64>,

    /// How stacks are walked [default: auto]
    #[arg(long, value_name = "HOW", hide_short_help = true, value_parser = PossibleValuesParser::new(Callchain::ALL.map(Callchain::name))
        .map(|name| Callchain::ALL.into_iter().find(|how| how.name() == name).expect("a listed name")))]
    pub callchain: Option<Callchain>,

    /// The most frames in a stack [default: 256]
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    pub max_depth: Option<u32>,

    /// Make the run repeatable, instruction for instruction
    #[arg(long)]
    pub deterministic: bool,

    /// Count every instruction and function entry, as well as sampling
    #[arg(long)]
    pub exact: bool,
}

impl SamplingFlags {
    pub fn or(self, defaults: Self) -> Self {
        let keeps_event = self.event.is_none() && self.freq.is_none()
            || self.event_name() == defaults.event_name();
        Self {
            // A period or a weight belongs to its own event.
            period: self.period.or(defaults.period.filter(|_| keeps_event)),
            freq: self.freq.or(defaults.freq.filter(|_| keeps_event)),
            weight: self.weight.or(defaults.weight.filter(|_| keeps_event)),
            event: self.event.or(defaults.event.filter(|_| keeps_event)),
            callchain: self.callchain.or(defaults.callchain),
            max_depth: self.max_depth.or(defaults.max_depth),
            deterministic: self.deterministic || defaults.deterministic,
            exact: self.exact || defaults.exact,
        }
    }

    fn event_name(&self) -> EventName {
        self.event.clone().unwrap_or(if self.freq.is_some() {
            EventName::Wall
        } else {
            EventName::Instructions
        })
    }

    /// With its period.
    fn event(&self, arch: &Arch, binaries: &[Binary]) -> Result<(Event, u64), Error> {
        let usage = |text: &str| Err(Error::Usage(text.into()));
        let name = self.event_name();
        let is_counted = matches!(name, EventName::Mmio | EventName::Call(_));
        match (&name, self.weight) {
            (EventName::Wall, _) if self.period.is_some() => {
                return usage("host time is sampled at a rate; use --freq in place of --period");
            }
            (EventName::Wall, _) if self.exact => {
                return usage(
                    "host time cannot be counted exactly; drop --exact, or set exact = false",
                );
            }
            (name, _) if *name != EventName::Wall && self.freq.is_some() => {
                return usage("--freq is for host time; use --period with this event");
            }
            _ if is_counted && self.exact && self.period.is_some_and(|period| period > 1) => {
                return usage(
                    "with this event, --exact means a period of 1; drop one of the two, or set exact = false",
                );
            }
            (EventName::Call(_), Some(index)) if usize::from(index) >= arch.arguments.len() => {
                return usage(&format!(
                    "{} passes only arg0 to arg{} in registers",
                    arch.name,
                    arch.arguments.len() - 1
                ));
            }
            (EventName::Call(_), _) | (_, None) => {}
            (_, Some(_)) => return usage("--weight needs --event call:FN"),
        }
        let period = self.period.unwrap_or(if is_counted { 1 } else { DEFAULT_PERIOD });
        Ok(match name {
            EventName::Instructions => (Event::Instructions, period),
            EventName::Wall => {
                (Event::Wall, NANOS_PER_SECOND / self.freq.unwrap_or(DEFAULT_FREQUENCY))
            }
            EventName::Mmio => (Event::Mmio, period),
            EventName::Call(name) => {
                let entries = find_function(binaries, &name)?
                    .into_iter()
                    .map(|(module, address)| (module as u8, address));
                (Event::Call { entries: entries.collect(), name, weight: self.weight }, period)
            }
        })
    }

    pub fn settings(
        &self,
        arch: &'static Arch,
        binaries: &[Binary],
        offsets: &[Option<u64>],
        window: &WindowSpec,
    ) -> Result<Settings, Error> {
        if binaries.len() > MAX_MODULES {
            return Err(Error::Usage(format!("give at most {MAX_MODULES} ELFs")));
        }
        let (mut watches, mut markers) = (Vec::new(), Vec::new());
        let prompt = window.typing.as_ref().map(|typing| Trigger::Marker(typing.prompt.clone()));
        // One watch serves a function that is both the start and the stop.
        let start = window.start.as_ref().filter(|_| window.start != window.stop);
        for (trigger, once) in [(start, true), (window.stop.as_ref().or(prompt.as_ref()), false)] {
            match trigger {
                Some(Trigger::Marker(text)) => markers.push(text.clone()),
                Some(Trigger::Function(name)) => {
                    let entries = find_function(binaries, name)?.into_iter();
                    watches.extend(entries.map(|(module, address)| Watch {
                        name: name.clone(),
                        module: module as u8,
                        address,
                        once,
                    }));
                }
                _ => {}
            }
        }
        let module = |(binary, &fixed_offset): (&Binary, _)| Module {
            name: binary.name(),
            identity: binary.identity(),
            fixed_offset,
        };
        let (event, period) = self.event(arch, binaries)?;
        Ok(Settings {
            arch,
            exact: self.exact && event == Event::Instructions,
            event,
            period,
            callchain: self.callchain.unwrap_or(Callchain::Auto),
            max_depth: self.max_depth.unwrap_or(DEFAULT_MAX_DEPTH),
            modules: binaries.iter().zip(offsets).map(module).collect(),
            watches,
            markers,
        })
    }
}
