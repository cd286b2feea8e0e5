//! Parses `--cache` and `--cycle-weight`, and sets up the cache model from them.

use std::str::FromStr;

use qperf_format::cache::{CacheModel, Geometry, Level, MAX_WEIGHT, parse_size};

use crate::error::UsageError;

/// The cycles for a miss in the level, or for an instruction if there is no level.
#[derive(Clone, Copy, Debug)]
pub struct CycleWeight(Option<Level>, u64);

/// The default model with these changes. Of two changes to one level, the later counts.
pub fn cache_model(levels: &[Geometry], weights: &[CycleWeight]) -> Result<CacheModel, UsageError> {
    let mut model = CacheModel::default();
    for &geometry in levels {
        model.levels[geometry.level as usize] = geometry;
    }
    for &CycleWeight(level, cycles) in weights {
        match level {
            Some(level) => model.miss_weights[level as usize] = cycles,
            None => model.instruction_weight = cycles,
        }
    }
    model.checked().map_err(UsageError::ImpossibleModel)
}

pub fn geometry(text: &str) -> Result<Geometry, String> {
    let form = "write a level, its size, its ways and its line, as in l1d=32K:8:64 or tlb=512:4:4K";
    let (name, numbers) = text.split_once('=').ok_or(form)?;
    let level = Level::ALL.into_iter().find(|level| level.name() == name.trim());
    let level = level
        .ok_or_else(|| format!("the levels are {}", Level::ALL.map(Level::name).join(", ")))?;
    match numbers.split(':').map(parse_size).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[size, ways, line]) => Geometry { level, size, ways, line }.checked(),
        _ => Err(form.into()),
    }
}

impl FromStr for CycleWeight {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, cycles) =
            text.split_once('=').ok_or("write an event and its cycles, as in ll-miss=200")?;
        let level = Level::ALL.into_iter().find(|level| level.event_name() == name.trim());
        if level.is_none() && name.trim() != "instructions" {
            let misses = Level::ALL.map(Level::event_name).join(", ");
            return Err(format!("the weights are for instructions, {misses}"));
        }
        match cycles.trim().parse() {
            Ok(cycles @ ..=MAX_WEIGHT) => Ok(Self(level, cycles)),
            _ => Err(format!("a weight is a whole number from 0 to {MAX_WEIGHT}")),
        }
    }
}
