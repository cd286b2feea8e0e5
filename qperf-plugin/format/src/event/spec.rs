//! Parses and spells the text that names an event, such as `mmio,period=10` or `call:kmalloc by arg0`.

use std::str::FromStr;

use super::kind::EventKind;

pub const MAX_PERIOD: u64 = 1_000_000_000;
/// The most samples of host time in a second.
pub const MAX_FREQUENCY: u64 = 20_000;

/// An event as a user names it, with the settings that follow the name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSpec {
    /// One of [`EventKind::selectable`], so a weighed call is a `Call` with a `weight`.
    pub kind: EventKind,
    /// The `FN` of `call:FN`.
    pub function: Option<String>,
    pub period: Option<u64>,
    pub frequency: Option<u64>,
    /// The index of the argument whose value is each call's weight.
    pub weight: Option<u8>,
}

impl EventSpec {
    pub fn new(kind: EventKind, function: Option<String>) -> Self {
        Self { kind, function, period: None, frequency: None, weight: None }
    }

    /// The name in recordings and reports. The weight is a part of the name, and the rate is not.
    pub fn name(&self) -> String {
        let name = self.kind.name().replace("FN", self.function.as_deref().unwrap_or_default());
        match self.weight {
            Some(index) => format!("{name} by arg{index}"),
            None => name,
        }
    }
}

impl FromStr for EventSpec {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let (mut period, mut frequency, mut weight) = (None, None, None);
        // Settings are taken from the end, as a function's own name can have commas.
        while let Some((head, last)) = text.rsplit_once(',')
            && let Some((key, value)) = last.split_once('=')
        {
            let was_set = match key {
                "period" => period.replace(number(key, value, MAX_PERIOD)?).is_some(),
                "freq" => frequency.replace(number(key, value, MAX_FREQUENCY)?).is_some(),
                "weight" => weight.replace(argument_index(value)?).is_some(),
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
        if let Some((head, argument)) = text.rsplit_once(" by ") {
            weight = weight.or(Some(argument_index(argument)?));
            text = head;
        }
        let function = text.strip_prefix("call:").filter(|it| !it.is_empty()).map(String::from);
        let name = if function.is_some() { EventKind::Call.name() } else { text };
        let Some(kind) = EventKind::selectable().find(|kind| kind.name() == name) else {
            let names = Vec::from_iter(EventKind::selectable().map(EventKind::name)).join(", ");
            return Err(format!("the events are {names}; for several, repeat --event"));
        };
        Ok(Self { kind, function, period, frequency, weight })
    }
}

fn number(key: &str, value: &str, most: u64) -> Result<u64, String> {
    let number = value.parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("{key} must be a whole number from 1 to {most}"))
}

/// Parses `argN`, which names a function's argument.
pub fn argument_index(text: &str) -> Result<u8, &'static str> {
    text.strip_prefix("arg")
        .and_then(|index| index.parse().ok())
        .ok_or("write arg0 for the first argument, arg1 for the second, and so on")
}
