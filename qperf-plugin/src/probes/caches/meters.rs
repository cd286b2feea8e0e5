//! Adds up one of the model's events on each lane, and says when it is due for a sample.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lane::Lane;
use crate::probes::probe::Sampling;
use crate::qemu::Vcpu;

pub struct Meter {
    sampling: Sampling,
    lanes: Box<[Reading]>,
}

/// Only its lane's thread uses it, and it has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Reading {
    total: AtomicU64,
    /// No sample falls below this total.
    due: AtomicU64,
}

impl Meter {
    pub fn new(sampling: Sampling) -> Self {
        let lanes = (0..sampling.lanes.capacity()).map(|_| Reading::default()).collect();
        Self { sampling, lanes }
    }

    /// Calls `sample` for each sample that falls within the amount, with how far into it that is.
    #[inline(always)]
    pub fn add(
        &self,
        vcpu: &Vcpu,
        lane: usize,
        amount: u64,
        sample: impl Fn(&mut Lane, Sampling, u64),
    ) {
        let Reading { total, due } = &self.lanes[lane];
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
        sample: &dyn Fn(&mut Lane, Sampling, u64),
    ) -> u64 {
        let Sampling { lanes, event, .. } = self.sampling;
        lanes.with(vcpu, |lane| {
            while let due = lane.schedule(event).due()
                && due < before + amount
            {
                lane.schedule(event).advance();
                sample(lane, self.sampling, due - before);
            }
            lane.schedule(event).due()
        })
    }
}
