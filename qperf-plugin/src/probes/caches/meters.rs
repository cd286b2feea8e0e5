//! Adds up one event of the cache model, such as `cycles`, and takes its samples as they fall due.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::guest::Point;
use crate::probes::probe::Sampling;
use crate::qemu::Vcpu;

pub struct Meter {
    sampling: Sampling,
    /// One for each sampler.
    sums: Box<[Sum]>,
}

/// One thread's sum. No other thread uses it, and it has a host cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Sum {
    total: AtomicU64,
    /// No sample falls below this total.
    due: AtomicU64,
}

/// The instruction to charge: a point at which to walk the stack, and the distance in bytes from
/// that point to the instruction.
#[derive(Clone, Copy)]
pub struct Leaf<'a>(pub &'a Point, pub i64);

impl Meter {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, sums: sampling.samplers.one_each() }
    }

    /// Adds `amount`. For a sample that falls `n` units into the amount, `leaf(n)` is charged.
    #[inline(always)]
    pub fn add<'a>(
        &self,
        vcpu: &Vcpu,
        sampler: usize,
        amount: u64,
        leaf: impl Fn(u64) -> Leaf<'a>,
    ) {
        let Sum { total, due } = &self.sums[sampler];
        let before = total.load(Relaxed);
        total.store(before + amount, Relaxed);
        if due.load(Relaxed) < before + amount {
            due.store(self.sample(vcpu, before, before + amount, &leaf), Relaxed);
        }
    }

    /// Takes the samples between two totals, and returns the total at which the next one falls.
    #[cold]
    fn sample<'a>(&self, vcpu: &Vcpu, from: u64, to: u64, leaf: &dyn Fn(u64) -> Leaf<'a>) -> u64 {
        let Sampling { samplers, event, .. } = self.sampling;
        samplers.with(vcpu, |sampler| {
            while sampler.picker(event).due() < to {
                let Leaf(point, offset) = leaf(sampler.picker(event).due() - from);
                sampler.picker(event).advance();
                sampler.take(point, vcpu, self.sampling.one_period(), |sample, _| {
                    sample.stack[0] = sample.stack[0].plus(offset as u64);
                });
            }
            sampler.picker(event).due()
        })
    }
}
