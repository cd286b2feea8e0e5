//! `--cache` and `--cycle-weight`, which set up the cache model.

use qperf_format::cache::{CacheModel, Geometry, Level, MAX_WEIGHT, parse_size};
use qperf_format::event::EventKind;

use crate::error::UsageError;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CacheFlags {
    /// The model's l1i, l1d or ll, as in l1d=32K:8:64, or its TLB as entries, ways and page, as in tlb=512:4:4K; repeatable
    #[arg(long, value_name = "LEVEL=SIZE:WAYS:LINE", value_delimiter = ',', value_parser = geometry, hide_short_help = true)]
    pub cache: Vec<Geometry>,

    /// The cycles of an instruction or of a miss, as in ll-miss=200; repeatable
    #[arg(long, value_name = "EVENT=N", value_delimiter = ',', value_parser = weight, hide_short_help = true)]
    pub cycle_weight: Vec<Weight>,
}

/// The cycles for a miss in this level, or else for an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Weight(Option<Level>, u64);

/// The model for a run of these events, if they need one. What was typed overrides what is stored.
pub fn model(
    typed: &CacheFlags,
    stored: &CacheFlags,
    events: &[EventKind],
) -> Result<Option<CacheModel>, UsageError> {
    if !typed.cycle_weight.is_empty() && !events.contains(&EventKind::Cycles) {
        return Err(UsageError::WeightWithoutCycles);
    } else if !events.iter().any(|kind| kind.is_modelled()) {
        return if typed.cache.is_empty() { Ok(None) } else { Err(UsageError::CacheWithoutMisses) };
    }
    let mut model = CacheModel::default();
    for &geometry in stored.cache.iter().chain(&typed.cache) {
        model.levels[geometry.level as usize] = geometry;
    }
    for &Weight(level, cycles) in stored.cycle_weight.iter().chain(&typed.cycle_weight) {
        match level {
            Some(level) => model.miss_weights[level as usize] = cycles,
            None => model.instruction_weight = cycles,
        }
    }
    model.checked().map(Some).map_err(UsageError::ImpossibleModel)
}

fn geometry(text: &str) -> Result<Geometry, String> {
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

fn weight(text: &str) -> Result<Weight, String> {
    let (name, cycles) =
        text.split_once('=').ok_or("write an event and its cycles, as in ll-miss=200")?;
    let level = Level::ALL.into_iter().find(|level| level.event_name() == name.trim());
    if level.is_none() && name.trim() != "instructions" {
        let misses = Level::ALL.map(Level::event_name).join(", ");
        return Err(format!("the weights are for instructions, {misses}"));
    }
    let cycles = cycles.trim().parse().ok().filter(|&cycles| cycles <= MAX_WEIGHT);
    cycles
        .map(|cycles| Weight(level, cycles))
        .ok_or_else(|| format!("a weight is a whole number from 0 to {MAX_WEIGHT}"))
}
