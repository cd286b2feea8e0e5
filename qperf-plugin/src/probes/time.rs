//! Keeps the clocks of the [`Timekeeper`] right: across halts, where QEMU skips time, and where one
//! vCPU takes over a shared host thread from another.

use super::probe::{Poll, Probe, Translation};
use crate::qemu::Vcpu;
use crate::sampling::{EdgeTarget, KnownEdges, Samplers, Timekeeper};

/// How many instructions run between two chances to record the time.
const POLL_PERIOD: u64 = 20_000;

pub struct Time {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    /// Set where vCPUs share a thread.
    edges: Option<KnownEdges>,
}

impl Time {
    /// Only a run that `times_spans` needs its vCPUs told apart.
    pub fn new(
        samplers: &'static Samplers,
        timekeeper: &'static Timekeeper,
        times_spans: bool,
    ) -> Self {
        let edges = times_spans.then(|| KnownEdges::new(samplers.guest)).flatten();
        Self { samplers, timekeeper, edges }
    }

    pub fn poll(&'static self) -> Poll {
        let run =
            |vcpu: &Vcpu| self.samplers.with(vcpu, |sampler| self.timekeeper.observe(sampler));
        Poll { period: POLL_PERIOD, run: Box::new(run) }
    }
}

impl Probe for Time {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let Self { samplers, timekeeper, edges: Some(edges) } = self else { return };
        let (samplers, timekeeper, target) = (*samplers, *timekeeper, EdgeTarget::of(origin));
        block.instruction(0).call(move |vcpu: &Vcpu| {
            if timekeeper.has_stamped() {
                let has_changed =
                    || samplers.with(vcpu, |it| timekeeper.has_vcpu_changed(it, vcpu));
                edges.follow(target, has_changed);
            }
        });
    }

    fn flush(&self) {
        self.timekeeper.flush();
    }

    fn set_paused(&self, _: bool) {
        self.timekeeper.record_now();
    }

    fn finish(&self) {
        self.timekeeper.record_now();
    }
}

/// Tells the timekeeper of halts. This probe must be attached after every probe that reads the
/// time, so that the next reading of the guest's clock comes after the halt.
pub struct Halts(pub &'static Time);

impl Probe for Halts {
    fn attach(&'static self, translation: &Translation) {
        let Time { samplers, timekeeper, edges } = self.0;
        for index in translation.halts() {
            translation.block.instruction(index).call(samplers.callback(|sampler, _| {
                timekeeper.halt(sampler);
                edges.iter().for_each(KnownEdges::check_next);
            }));
        }
    }
}
