//! All lanes of a run, with what they share. This is what a probe is handed.

use std::sync::Mutex;

use qperf_format::plan::Plan;

use super::clock::Clock;
use super::host_link::HostLink;
use super::output::Output;
use super::sampler::Lane;
use crate::guest::Guest;
use crate::qemu::Vcpu;
use crate::sync::lock;

pub struct Lanes {
    pub guest: &'static Guest,
    pub clock: &'static Clock,
    pub output: &'static Output,
    /// Set in a run that has holds.
    pub host: Option<&'static HostLink>,
    plan: &'static Plan,
    /// A lane is made when its thread first needs it.
    lanes: Box<[Mutex<Option<Box<Lane>>>]>,
}

impl Lanes {
    pub fn new(
        count: usize,
        plan: &'static Plan,
        guest: &'static Guest,
        clock: &'static Clock,
        output: &'static Output,
        host: Option<&'static HostLink>,
    ) -> Self {
        Self {
            guest,
            clock,
            output,
            host,
            plan,
            lanes: (0..count).map(|_| Mutex::default()).collect(),
        }
    }

    /// The most lanes that there can be.
    pub fn capacity(&self) -> usize {
        self.lanes.len()
    }

    /// Holds the lane of the running vCPU for as long as `action` takes.
    pub fn with<T>(&self, vcpu: &Vcpu, action: impl FnOnce(&mut Lane) -> T) -> T {
        let index = self.guest.vcpus.lane(vcpu);
        let make =
            || Lane::new(index, self.plan, self.guest, self.clock, self.output, self.host).into();
        action(lock(&self.lanes[index]).get_or_insert_with(make))
    }

    /// The instructions that all lanes have run.
    pub fn instructions(&self) -> u64 {
        let mut sum = 0;
        self.each(|lane| sum += lane.instructions());
        sum
    }

    pub fn each(&self, mut action: impl FnMut(&mut Lane)) {
        for lane in &self.lanes {
            if let Some(lane) = lock(lane).as_mut() {
                action(lane);
            }
        }
    }
}
