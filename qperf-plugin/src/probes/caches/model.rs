//! The model's state, and what each miss is charged to.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use qperf_format::cache::{CacheModel, Level};
use qperf_format::event::{Event, EventKind};

use super::hierarchy::{Hierarchy, Missed};
use super::meters::Meter;
use super::physical::Physical;
use super::tallies::{Culprit, Tallies};
use crate::guest::Point;
use crate::probes::probe::{Sampling, Translation};
use crate::qemu::Vcpu;
use crate::sampling::{Destination, Sampler, Samplers, Shares, Steps};
use crate::sync::lock;

pub struct Model {
    pub samplers: &'static Samplers,
    pub hierarchy: Hierarchy,
    pub physical: Physical,
    pub tallies: Tallies,
    pub instruction_weight: u64,
    miss_weights: [u64; 4],
    misses: [Option<Meter>; 4],
    pub cycles: Option<Meter>,
    has_counts: bool,
    is_beneath: fn() -> bool,
    /// Set where vCPUs share a thread.
    pub turns: Option<Turns>,
}

/// Which vCPU has the shared thread. Where that cannot be told, all have the first one's caches.
pub struct Turns {
    pub steps: Steps,
    shares: Mutex<Shares>,
    running: AtomicUsize,
}

/// Where the stack of a sample is walked, and how many bytes from there its instruction is.
#[derive(Clone, Copy)]
pub struct Leaf<'a>(pub &'a Point, pub i64);

impl Leaf<'_> {
    pub fn sample(self, sampler: &mut Sampler, sampling: Sampling, vcpu: &Vcpu) {
        sampler.take(self.0, vcpu, sampling.one_period(), |sample, _| {
            sample.stack[0] = sample.stack[0].plus(self.1 as u64);
        });
    }
}

impl Model {
    pub fn new(
        samplers: &'static Samplers,
        events: &[Event],
        parameters: &CacheModel,
        is_beneath: fn() -> bool,
    ) -> Self {
        let meter = |kind| {
            let (event, id) = events.iter().zip(0..).find(|(event, _)| event.kind == kind)?;
            Some(Meter::new(Sampling { samplers, event: id, period: event.period }))
        };
        let turns = |steps| Turns { steps, shares: Mutex::default(), running: 0.into() };
        Self {
            samplers,
            hierarchy: Hierarchy::new(parameters.levels, samplers.capacity()),
            physical: Physical::new(samplers.capacity()),
            tallies: Tallies::default(),
            instruction_weight: parameters.instruction_weight,
            miss_weights: parameters.miss_weights,
            misses: Level::ALL.map(|level| meter(EventKind::Miss(level))),
            cycles: meter(EventKind::Cycles),
            has_counts: events.iter().any(|event| event.kind.is_modelled() && event.has_counts),
            is_beneath,
            turns: Steps::new(samplers.guest).map(turns),
        }
    }

    /// The running vCPU's sampler, and its number.
    #[inline(always)]
    pub fn position(&self, vcpu: &Vcpu) -> (usize, usize) {
        let sampler = self.samplers.guest.vcpus.sampler(vcpu);
        (sampler, self.turns.as_ref().map_or(sampler, |turns| turns.running.load(Relaxed)))
    }

    /// Called before a block runs on a shared thread.
    #[inline]
    pub fn follow_turns(&self, vcpu: &Vcpu, block: Destination) {
        let Some(Turns { steps, shares, running }) = &self.turns else { return };
        steps.take(block, || {
            let arch = self.samplers.guest.arch;
            let found =
                self.samplers.with(vcpu, |sampler| lock(shares).observe(arch, sampler, vcpu, 0));
            let cpu = found.map_or(0, |(cpu, _)| cpu as usize % self.samplers.capacity());
            running.swap(cpu, Relaxed) != cpu
        });
    }

    #[inline(never)]
    pub fn charge(&self, vcpu: &Vcpu, missed: Missed, culprit: Option<&Culprit>, leaf: Leaf) {
        let (sampler, _) = self.position(vcpu);
        let sample = |sampler: &mut Sampler, sampling, _| leaf.sample(sampler, sampling, vcpu);
        for level in missed.levels() {
            if let Some(culprit) = culprit {
                self.tallies.add(culprit, level, (self.is_beneath)());
            }
            if let Some(misses) = &self.misses[level as usize] {
                misses.add(vcpu, sampler, 1, sample);
            }
            if let Some(cycles) = &self.cycles {
                cycles.add(vcpu, sampler, self.miss_weights[level as usize], sample);
            }
        }
    }
}

/// Makes the culprit for each instruction of a block, in a run that has exact counts.
pub fn culprits<'a>(
    model: &Model,
    Translation { block, origin, .. }: &'a Translation,
) -> impl Fn(usize) -> Option<Culprit> + use<'a> {
    let place = model.has_counts.then(|| (origin.start(), origin.naming_mode()));
    move |index| {
        let distance =
            block.instruction(index).address().wrapping_sub(block.instruction(0).address());
        place.map(|(start, mode)| Culprit::new(start.plus(distance), mode))
    }
}
