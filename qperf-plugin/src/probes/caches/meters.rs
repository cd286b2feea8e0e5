//! Adds up one of the model's events on each sampler, and says when it is due for a sample.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::probes::probe::Sampling;
use crate::qemu::Vcpu;
use crate::sampling::Sampler;

pub struct Meter {
    sampling: Sampling,
    samplers: Box<[Reading]>,
}

/// Only its sampler's thread uses it, and it has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Reading {
    total: AtomicU64,
    /// No sample falls below this total.
    due: AtomicU64,
}

impl Meter {
    pub fn new(sampling: Sampling) -> Self {
        let samplers = (0..sampling.samplers.capacity()).map(|_| Reading::default()).collect();
        Self { sampling, samplers }
    }

    /// Calls `sample` for each sample that falls within the amount, with how far into it that is.
    #[inline(always)]
    pub fn add(
        &self,
        vcpu: &Vcpu,
        sampler: usize,
        amount: u64,
        sample: impl Fn(&mut Sampler, Sampling, u64),
    ) {
        let Reading { total, due } = &self.samplers[sampler];
        let before = total.load(Relaxed);
        total.store(before + amount, Relaxed);
        if due.load(Relaxed) < before + amount {
            due.store(self.sample(vcpu, before, amount, &sample), Relaxed);
        }
    }

    /// Gives the total at which the next sample falls.
    #[cold]
    fn sample(
        &self,
        vcpu: &Vcpu,
        before: u64,
        amount: u64,
        sample: &dyn Fn(&mut Sampler, Sampling, u64),
    ) -> u64 {
        let Sampling { samplers, event, .. } = self.sampling;
        samplers.with(vcpu, |sampler| {
            while let due = sampler.schedule(event).due()
                && due < before + amount
            {
                sampler.schedule(event).advance();
                sample(sampler, self.sampling, due - before);
            }
            sampler.schedule(event).due()
        })
    }
}
