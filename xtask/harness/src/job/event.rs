//! The text of one `--event`: a name, then settings such as `,period=10`.

use std::str::FromStr;

use qperf_format::cache::Level;
use qperf_format::event::{CYCLES, MAX_PERIOD, MISSES};

pub const MAX_FREQUENCY: u64 = 20_000;

/// Each event's name, unit and meaning.
pub const EVENTS: [[&str; 3]; 11] = [
    ["instructions", "instructions", "guest instructions, repeatable; the default"],
    [
        "wall",
        "nanoseconds",
        "host time per vCPU, with time halted as [idle]; --freq HZ sets the rate",
    ],
    ["mmio", "accesses", "each access to a device, x86 ports included"],
    ["call:FN", "calls", "each entry to a function; --weight arg0 weighs it by an argument"],
    ["off-cpu", "nanoseconds", "time in which a task was switched out, on the stack that it left"],
    ["trap", "traps", "each exception, interrupt and system call, by its cause"],
    ["l1i-miss", MISSES, "fetches that miss a vCPU's first-level cache; --cache sets the model"],
    ["l1d-miss", MISSES, "loads and stores that do"],
    ["ll-miss", MISSES, "those of both that also miss the shared last level"],
    ["tlb-miss", MISSES, "fetches, loads and stores that miss a vCPU's TLB"],
    ["cycles", CYCLES, "instructions and misses, added up by --cycle-weight"],
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventName {
    Instructions,
    Wall,
    Mmio,
    Call(String),
    OffCpu,
    Trap,
    Miss(Level),
    Cycles,
}

impl EventName {
    /// Whether it comes about as often as an instruction does.
    pub fn is_clock(&self) -> bool {
        matches!(self, Self::Instructions | Self::Cycles)
    }
}

/// What can be set for one event alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventSettings {
    pub period: Option<u64>,
    pub frequency: Option<u64>,
    /// The index of the argument that each call weighs.
    pub weight: Option<u8>,
}

impl EventSettings {
    /// These settings, with `defaults` wherever they say nothing.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            period: self.period.or(defaults.period),
            frequency: self.frequency.or(defaults.frequency),
            weight: self.weight.or(defaults.weight),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFlag {
    pub name: EventName,
    pub settings: EventSettings,
}

impl FromStr for EventFlag {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut settings = EventSettings::default();
        // Settings are taken from the end, as a function's own name can have commas.
        while let Some((head, (key, value))) =
            text.rsplit_once(',').and_then(|(head, last)| Some((head, last.split_once('=')?)))
        {
            let was_set = match key {
                "period" => settings.period.replace(number(key, value, MAX_PERIOD)?).is_some(),
                "freq" => settings.frequency.replace(number(key, value, MAX_FREQUENCY)?).is_some(),
                "weight" => settings.weight.replace(argument_index(value)?).is_some(),
                _ if key.trim().chars().all(char::is_alphabetic) => {
                    return Err(format!(
                        "an event has no setting {key:?}; it has period, freq and weight"
                    ));
                }
                _ => break,
            };
            if was_set {
                return Err(format!("{key} is set twice; drop one"));
            }
            text = head;
        }
        // This is how reports name a weighed call.
        if let Some((head, argument)) = text.rsplit_once(" by ") {
            settings.weight = settings.weight.or(Some(argument_index(argument)?));
            text = head;
        }
        let name = match (text, text.strip_prefix("call:")) {
            ("instructions", _) => EventName::Instructions,
            ("wall", _) => EventName::Wall,
            ("mmio", _) => EventName::Mmio,
            ("off-cpu", _) => EventName::OffCpu,
            ("trap", _) => EventName::Trap,
            ("cycles", _) => EventName::Cycles,
            (_, Some(function)) if !function.is_empty() => EventName::Call(function.into()),
            _ => {
                let level = Level::ALL.into_iter().find(|level| level.event_name() == text);
                let names = EVENTS.map(|[name, ..]| name).join(", ");
                EventName::Miss(
                    level.ok_or(format!("the events are {names}; for several, repeat --event"))?,
                )
            }
        };
        Ok(Self { name, settings })
    }
}

fn number(key: &str, value: &str, most: u64) -> Result<u64, String> {
    let number = value.parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("{key} must be a whole number from 1 to {most}"))
}

pub fn argument_index(text: &str) -> Result<u8, &'static str> {
    text.strip_prefix("arg")
        .and_then(|index| index.parse().ok())
        .ok_or("write arg0 for the first argument, arg1 for the second, and so on")
}
