//! Keeps the timekeeper's clocks right: across halts, and where vCPUs take turns on one thread.

use super::probe::{Poll, Probe, Translation};
use crate::qemu::{Callback, Vcpu};
use crate::sampling::{Destination, Samplers, Steps, Timekeeper};

/// The instructions between two looks at the console's length.
const NOTE_PERIOD: u64 = 20_000;

pub struct Time {
    samplers: &'static Samplers,
    timekeeper: &'static Timekeeper,
    /// Set where vCPUs share a thread.
    steps: Option<Steps>,
}

impl Time {
    pub fn new(samplers: &'static Samplers, timekeeper: &'static Timekeeper) -> Self {
        Self { samplers, timekeeper, steps: Steps::new(samplers.guest) }
    }

    pub fn poll(&'static self) -> Poll {
        let run = |vcpu: &Vcpu| self.samplers.with(vcpu, |sampler| self.timekeeper.note(sampler));
        Poll { period: NOTE_PERIOD, run: Box::new(run) }
    }
}

impl Probe for Time {
    fn attach(&'static self, Translation { block, .. }: &Translation) {
        if let Some(steps) = &self.steps {
            let destination = Destination::of(self.samplers.guest, block);
            block.instruction(0).call(OnBlock { probe: self, steps, destination });
        }
    }

    fn flush(&self) {
        self.timekeeper.flush();
    }

    fn set_paused(&self, _: bool) {
        self.timekeeper.note_end();
    }

    fn finish(&self) {
        self.timekeeper.note_end();
    }
}

struct OnBlock {
    probe: &'static Time,
    steps: &'static Steps,
    destination: Destination,
}

impl Callback for OnBlock {
    #[inline]
    fn run(&self, vcpu: &Vcpu) {
        let Time { samplers, timekeeper, .. } = self.probe;
        if timekeeper.has_stamped() {
            let has_passed =
                || samplers.with(vcpu, |sampler| timekeeper.has_turn_passed(sampler, vcpu));
            self.steps.take(self.destination, has_passed);
        }
    }
}

/// It is attached after all that reads the time, so that the next reading comes after the halt.
#[derive(Clone, Copy)]
pub struct Halts(pub &'static Time);

impl Probe for Halts {
    fn attach(&'static self, translation: &Translation) {
        translation.halts().for_each(|index| translation.block.instruction(index).call(*self));
    }
}

impl Callback for Halts {
    fn run(&self, vcpu: &Vcpu) {
        let Time { samplers, timekeeper, steps } = self.0;
        samplers.with(vcpu, |sampler| timekeeper.halt(sampler));
        steps.iter().for_each(Steps::doubt);
    }
}
