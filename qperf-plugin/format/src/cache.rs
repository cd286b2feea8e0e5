//! The parameters of the cache model, which gives the `*-miss` events and `cycles`.
//! `docs/caches.md` describes the model.

use std::fmt;

use crate::bytes::{Decoder, Encoder, Malformed};

pub const MAX_WEIGHT: u64 = 100_000;
const MAX_WAYS: u64 = 256;
/// The most cache lines or TLB entries in a level. Each takes a word of the host's memory.
const MAX_ENTRIES: u64 = 1 << 24;
/// No cache line is longer than the smallest page, so each is contiguous in physical memory.
const SMALLEST_PAGE: u64 = 1 << 10;
const LARGEST_PAGE: u64 = 1 << 30;
const SHORTEST_LINE: u64 = 16;

const SUFFIXES: [(char, u64); 3] = [('G', 1 << 30), ('M', 1 << 20), ('K', 1 << 10)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Instructions,
    Data,
    Last,
    Tlb,
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Instructions, Self::Data, Self::Last, Self::Tlb];

    pub fn name(self) -> &'static str {
        ["l1i", "l1d", "ll", "tlb"][self as usize]
    }

    pub fn event_name(self) -> &'static str {
        ["l1i-miss", "l1d-miss", "ll-miss", "tlb-miss"][self as usize]
    }
}

/// One level of the model, as in `--cache l1d=32K:8:64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub level: Level,
    /// A cache's bytes, or the TLB's entries.
    pub size: u64,
    pub ways: u64,
    /// The bytes of a cache's line, or of the TLB's page.
    pub line: u64,
}

impl Geometry {
    pub fn entries(self) -> u64 {
        if self.level == Level::Tlb { self.size } else { self.size / self.line }
    }

    /// Checks that such a level can be built. The error is a message for the user.
    pub fn checked(self) -> Result<Self, String> {
        let Self { level, size, ways, line } = self;
        let (what, lines, entry_size, entries) = match level {
            Level::Tlb => ("page", SMALLEST_PAGE..=LARGEST_PAGE, 1, "entries"),
            _ => ("line", SHORTEST_LINE..=SMALLEST_PAGE, line, "lines"),
        };
        if !line.is_power_of_two() || !lines.contains(&line) {
            let [least, most] = [lines.start(), lines.end()].map(|&bytes| short(bytes));
            return Err(format!("a {what} must be a power of two, from {least} to {most} bytes"));
        } else if !(1..=MAX_WAYS).contains(&ways) {
            return Err(format!("there must be from 1 to {MAX_WAYS} ways"));
        } else if self.entries() > MAX_ENTRIES {
            return Err(format!("a level can have at most {} {entries}", short(MAX_ENTRIES)));
        }
        let set = ways * entry_size;
        if size.is_multiple_of(set) && (size / set).is_power_of_two() {
            return Ok(self);
        }
        let below = set << (size / set).max(1).ilog2();
        Err(format!(
            "{} does not divide into a power of two of sets with {ways} {entries} each; try {} or {}",
            short(size),
            short(below),
            short(2 * below)
        ))
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { level, size, ways, line } = *self;
        let size = if level == Level::Tlb { size.to_string() } else { short(size) };
        write!(f, "{}={size}:{ways}:{}", level.name(), short(line))
    }
}

/// Reads a number such as `64` or `32K`.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let scaled = SUFFIXES.iter().find_map(|&(it, scale)| Some((text.strip_suffix(it)?, scale)));
    let (digits, scale) = scaled.unwrap_or((&text, 1));
    digits.parse::<u64>().ok()?.checked_mul(scale)
}

fn short(number: u64) -> String {
    let suffix = SUFFIXES.iter().find(|it| number > 0 && number.is_multiple_of(it.1));
    suffix.map_or(number.to_string(), |(suffix, scale)| format!("{}{suffix}", number / scale))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheModel {
    /// One for each level, in the order of [`Level::ALL`].
    pub levels: [Geometry; 4],
    /// The cycles that an instruction takes.
    pub instruction_weight: u64,
    /// The cycles that a miss in each level adds.
    pub miss_weights: [u64; 4],
    /// Whether the caches start empty in the recorded phase, though the guest has run before it.
    pub starts_cold: bool,
}

impl Default for CacheModel {
    fn default() -> Self {
        let level = |level, size, ways, line| Geometry { level, size, ways, line };
        Self {
            levels: [
                level(Level::Instructions, 32 << 10, 8, 64),
                level(Level::Data, 32 << 10, 8, 64),
                level(Level::Last, 2 << 20, 16, 64),
                level(Level::Tlb, 512, 4, 4 << 10),
            ],
            instruction_weight: 1,
            miss_weights: [10, 10, 100, 30],
            starts_cold: false,
        }
    }
}

impl CacheModel {
    /// Checks that the levels and the weights go together. The error is a message for the user.
    pub fn checked(self) -> Result<Self, String> {
        let [instructions, data, last, _] = self.levels;
        let weights = || self.miss_weights.iter().chain([&self.instruction_weight]);
        match [instructions, data].iter().find(|first| first.line > last.line) {
            Some(first) => Err(format!(
                "{first} has longer lines than {last}, which fills it; give ll lines of {} bytes or more",
                first.line
            )),
            None if weights().all(|&it| it == 0) => Err("give some weight that is not 0".into()),
            None if weights().any(|&it| it > MAX_WEIGHT) => {
                Err(format!("a weight can be at most {MAX_WEIGHT}"))
            }
            None => Ok(self),
        }
    }

    /// The formula for `cycles`, such as `instructions + 10 × l1d-miss`.
    pub fn formula(&self) -> String {
        let misses = Level::ALL.map(Level::event_name).into_iter().zip(self.miss_weights);
        let terms = [("instructions", self.instruction_weight)].into_iter().chain(misses);
        let terms = terms.filter(|&(_, weight)| weight > 0).map(|(name, weight)| match weight {
            1 => name.into(),
            _ => format!("{weight} × {name}"),
        });
        Vec::from_iter(terms).join(" + ")
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.extensible(|out| {
            for (level, weight) in self.levels.iter().zip(self.miss_weights) {
                for number in [level.size, level.ways, level.line, weight] {
                    out.unsigned(number);
                }
            }
            out.unsigned(self.instruction_weight);
            out.unsigned(self.starts_cold);
        });
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (input, mut model) = (&mut input.extensible()?, Self::default());
        for (level, weight) in model.levels.iter_mut().zip(&mut model.miss_weights) {
            let (size, ways, line) = (input.unsigned()?, input.unsigned()?, input.unsigned()?);
            *level = Geometry { size, ways, line, ..*level }.checked().map_err(|_| Malformed)?;
            *weight = input.unsigned()?;
        }
        (model.instruction_weight, model.starts_cold) = (input.unsigned()?, input.flag()?);
        model.checked().map_err(|_| Malformed)
    }
}
