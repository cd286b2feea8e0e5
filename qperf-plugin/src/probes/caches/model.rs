//! The cache model's state during a run, and how a miss is counted and sampled.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use qperf_format::address::Location;
use qperf_format::cache::{CacheModel, Level};
use qperf_format::event::EventKind;
use qperf_format::settings::Settings;

use super::hierarchy::{Hierarchy, Missed};
use super::meters::{Leaf, Meter};
use super::physical::Physical;
use crate::guest::Origin;
use crate::probes::probe::Sampling;
use crate::qemu::Vcpu;
use crate::sampling::{EdgeTarget, KnownEdges, Samplers, SharedThread};
use crate::sync::lock;

/// Counts a miss of the running instruction, which is at this location, for `--exact`.
pub type CountMiss = Box<dyn Fn(&Vcpu, Level, Location) + Send + Sync>;

pub struct Caches {
    pub samplers: &'static Samplers,
    pub hierarchy: Hierarchy,
    pub physical: Physical,
    pub instruction_weight: u64,
    miss_weights: [u64; 4],
    misses: [Option<Meter>; 4],
    pub cycles: Option<Meter>,
    /// Whether loads and stores matter, which they do to every event but `l1i-miss`.
    pub needs_data: bool,
    count_miss: Option<CountMiss>,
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
    pub fn new(
        samplers: &'static Samplers,
        Settings { events, .. }: &Settings,
        parameters: &CacheModel,
        count_miss: Option<CountMiss>,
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
            instruction_weight: parameters.instruction_weight,
            miss_weights: parameters.miss_weights,
            misses: Level::ALL.map(|level| meter(EventKind::Miss(level))),
            cycles: meter(EventKind::Cycles),
            needs_data: modelled().any(|event| event.kind != EventKind::Miss(Level::Instructions)),
            count_miss,
            running: KnownEdges::new(samplers.guest).map(running),
        }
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
    pub fn charge(&self, vcpu: &Vcpu, missed: Missed, location: Option<Location>, leaf: Leaf) {
        let (sampler, _) = self.position(vcpu);
        for level in missed.levels() {
            if let Some((count_miss, location)) = self.count_miss.as_ref().zip(location) {
                count_miss(vcpu, level, location);
            }
            if let Some(misses) = &self.misses[level as usize] {
                misses.add(vcpu, sampler, 1, |_| leaf);
            }
            if let Some(cycles) = &self.cycles {
                cycles.add(vcpu, sampler, self.miss_weights[level as usize], |_| leaf);
            }
        }
    }

    /// The location of an instruction of a block, in a run that counts its misses.
    pub fn location(&self, block: &Origin, index: usize) -> Option<Location> {
        self.count_miss.as_ref().map(|_| block.location(index))
    }
}
