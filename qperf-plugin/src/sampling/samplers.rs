//! The samplers of all threads, and what they share. Probes reach everything through this.

use std::sync::Mutex;

use qperf_format::plan::Plan;

use super::clock::Clock;
use super::output::Output;
use super::sampler::Sampler;
use crate::guest::Guest;
use crate::link::SyncChannel;
use crate::qemu::{Callback, Vcpu};
use crate::sync::lock;

pub struct Samplers {
    pub guest: &'static Guest,
    pub clock: &'static Clock,
    pub output: &'static Output,
    /// The link to the harness in a deterministic run, whose vCPUs stop and wait for its replies.
    pub harness: Option<&'static SyncChannel>,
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
        harness: Option<&'static SyncChannel>,
    ) -> Self {
        let samplers = (0..count).map(|_| Mutex::default()).collect();
        Self { guest, clock, output, harness, plan, samplers }
    }

    /// The most samplers that there can be.
    pub fn capacity(&self) -> usize {
        self.samplers.len()
    }

    /// Runs `action` with the running vCPU's sampler locked.
    pub fn with<T>(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Sampler) -> T) -> T {
        let index = self.guest.vcpus.sampler(vcpu);
        let make = || {
            Sampler::new(index, self.plan, self.guest, self.clock, self.output, self.harness).into()
        };
        action(lock(&self.samplers[index]).get_or_insert_with(make))
    }

    /// A callback that runs `action` with the running vCPU's sampler locked.
    pub fn callback(
        &'static self,
        action: impl Fn(&mut Sampler, &Vcpu) + Send + Sync + 'static,
    ) -> impl Callback {
        move |vcpu: &Vcpu| self.with(vcpu, |sampler| action(sampler, vcpu))
    }

    /// A default value for each sampler, by its index.
    pub fn one_each<T: Default>(&self) -> Box<[T]> {
        self.samplers.iter().map(|_| T::default()).collect()
    }

    /// The sum of one of the samplers' counts.
    pub fn sum(&self, count: fn(&Sampler) -> u64) -> u64 {
        let mut sum = 0;
        self.each(|sampler| sum += count(sampler));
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
