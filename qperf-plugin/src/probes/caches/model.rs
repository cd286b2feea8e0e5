//! The cache model's state during a run, and how a miss is counted and sampled.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use qperf_format::cache::{CacheModel, Level};
use qperf_format::event::EventKind;
use qperf_format::recording::InstructionCount;
use qperf_format::settings::Settings;

use super::counts::{MissCounter, MissCounts};
use super::hierarchy::{Hierarchy, Missed};
use super::meters::{Leaf, Meter};
use super::physical::Physical;
use crate::guest::Origin;
use crate::probes::probe::Sampling;
use crate::qemu::Vcpu;
use crate::sampling::{EdgeTarget, KnownEdges, Samplers, SharedThread};
use crate::sync::lock;

pub struct Caches {
    pub samplers: &'static Samplers,
    pub hierarchy: Hierarchy,
    pub physical: Physical,
    counts: MissCounts,
    pub instruction_weight: u64,
    miss_weights: [u64; 4],
    misses: [Option<Meter>; 4],
    pub cycles: Option<Meter>,
    has_counts: bool,
    /// Whether loads and stores matter, which they do to every event but `l1i-miss`.
    pub needs_data: bool,
    is_beneath: fn() -> bool,
    /// Set where vCPUs share a thread.
    pub running: Option<RunningVcpu>,
}

/// Which vCPU runs on the shared thread. Where that cannot be told, all use vCPU 0's caches.
pub struct RunningVcpu {
    pub edges: KnownEdges,
    thread: Mutex<SharedThread>,
    number: AtomicUsize,
}

impl Caches {
    /// `is_beneath` says whether an `--ignore` function is among the running block's callers.
    pub fn new(
        samplers: &'static Samplers,
        Settings { events, .. }: &Settings,
        parameters: &CacheModel,
        is_beneath: fn() -> bool,
    ) -> Self {
        let modelled = || events.iter().filter(|event| event.kind.is_modelled());
        let meter = |kind| {
            let (event, id) = events.iter().zip(0..).find(|(event, _)| event.kind == kind)?;
            Some(Meter::new(Sampling { samplers, event: id, period: event.period }))
        };
        let running = |edges| RunningVcpu { edges, thread: Mutex::default(), number: 0.into() };
        Self {
            samplers,
            hierarchy: Hierarchy::new(parameters.levels, samplers.capacity()),
            physical: Physical::new(samplers.capacity()),
            counts: MissCounts::default(),
            instruction_weight: parameters.instruction_weight,
            miss_weights: parameters.miss_weights,
            misses: Level::ALL.map(|level| meter(EventKind::Miss(level))),
            cycles: meter(EventKind::Cycles),
            has_counts: modelled().any(|event| event.has_counts),
            needs_data: modelled().any(|event| event.kind != EventKind::Miss(Level::Instructions)),
            is_beneath,
            running: KnownEdges::new(samplers.guest).map(running),
        }
    }

    /// For each level, how often each instruction has missed it since the last call.
    pub fn take(&self) -> [Vec<InstructionCount>; 4] {
        self.counts.take()
    }

    /// The index of the running vCPU's sampler, and the vCPU's number.
    #[inline(always)]
    pub fn position(&self, vcpu: &Vcpu) -> (usize, usize) {
        let sampler = self.samplers.guest.vcpus.sampler(vcpu);
        (sampler, self.running.as_ref().map_or(sampler, |running| running.number.load(Relaxed)))
    }

    /// Called before a block runs on a shared thread.
    #[inline]
    pub fn follow_vcpus(&self, vcpu: &Vcpu, block: EdgeTarget) {
        let Some(RunningVcpu { edges, thread, number }) = &self.running else { return };
        edges.follow(block, || {
            let found = self.samplers.with(vcpu, |sampler| lock(thread).update(sampler, vcpu, 0));
            let cpu = found.map_or(0, |(cpu, _)| cpu as usize % self.samplers.capacity());
            number.swap(cpu, Relaxed) != cpu
        });
    }

    /// Counts an access's misses and their cycles, and takes the samples that fall due.
    #[inline(never)]
    pub fn charge(&self, vcpu: &Vcpu, missed: Missed, counter: Option<&MissCounter>, leaf: Leaf) {
        let (sampler, _) = self.position(vcpu);
        for level in missed.levels() {
            if let Some(counter) = counter {
                self.counts.add(counter, level, (self.is_beneath)());
            }
            if let Some(misses) = &self.misses[level as usize] {
                misses.add(vcpu, sampler, 1, |_| leaf);
            }
            if let Some(cycles) = &self.cycles {
                cycles.add(vcpu, sampler, self.miss_weights[level as usize], |_| leaf);
            }
        }
    }

    /// The counter for an instruction of a block, in a run with `--exact`.
    pub fn counter(&self, block: &Origin, index: usize) -> Option<MissCounter> {
        let place = || (block.location(index), block.naming_mode());
        self.has_counts.then(|| MissCounter { place: place(), misses: OnceLock::new() })
    }
}
