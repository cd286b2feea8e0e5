//! All samplers of a run, with what they share. This is what a probe is handed.

use std::sync::Mutex;

use qperf_format::plan::Plan;

use super::clock::Clock;
use super::output::Output;
use super::sampler::Sampler;
use crate::guest::Guest;
use crate::link::SyncChannel;
use crate::qemu::Vcpu;
use crate::sync::lock;

pub struct Samplers {
    pub guest: &'static Guest,
    pub clock: &'static Clock,
    pub output: &'static Output,
    /// Set in a run that has holds.
    pub host: Option<&'static SyncChannel>,
    plan: &'static Plan,
    /// A sampler is made when its thread first needs it.
    samplers: Box<[Mutex<Option<Box<Sampler>>>]>,
}

impl Samplers {
    pub fn new(
        count: usize,
        plan: &'static Plan,
        guest: &'static Guest,
        clock: &'static Clock,
        output: &'static Output,
        host: Option<&'static SyncChannel>,
    ) -> Self {
        Self {
            guest,
            clock,
            output,
            host,
            plan,
            samplers: (0..count).map(|_| Mutex::default()).collect(),
        }
    }

    /// The most samplers that there can be.
    pub fn capacity(&self) -> usize {
        self.samplers.len()
    }

    /// Holds the sampler of the running vCPU for as long as `action` takes.
    pub fn with<T>(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Sampler) -> T) -> T {
        let index = self.guest.vcpus.sampler(vcpu);
        let make = || {
            Sampler::new(index, self.plan, self.guest, self.clock, self.output, self.host).into()
        };
        action(lock(&self.samplers[index]).get_or_insert_with(make))
    }

    /// The instructions that all samplers have run.
    pub fn instructions(&self) -> u64 {
        let mut sum = 0;
        self.each(|sampler| sum += sampler.instructions());
        sum
    }

    pub fn each(&self, mut action: impl FnMut(&mut Sampler)) {
        for sampler in &self.samplers {
            if let Some(sampler) = lock(sampler).as_mut() {
                action(sampler);
            }
        }
    }
}
