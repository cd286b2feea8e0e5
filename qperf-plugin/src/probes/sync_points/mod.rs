//! Makes a run deterministic, by stopping the guest at a *sync point* wherever something from the host
//! could otherwise reach it at a random instruction. There are sync points at regular polls, so that
//! the harness can type, and after each request to a device, until QEMU has finished the request.

mod polls;
mod requests;
mod semihosting;

use qperf_format::link::POLL_PERIOD;

use super::probe::{Poll, Probe, Translation};
use crate::link::SyncChannel;
use crate::sampling::Samplers;
use polls::HarnessPolls;
use requests::DeviceRequests;

pub struct SyncPoints {
    polls: HarnessPolls,
    requests: DeviceRequests,
}

impl SyncPoints {
    pub fn new(samplers: &'static Samplers, harness: &'static SyncChannel) -> Self {
        let polls = HarnessPolls::new(samplers, harness);
        Self { polls, requests: DeviceRequests::new(samplers, harness) }
    }

    pub fn poll(&'static self) -> Poll {
        let run = move |_: &_| {
            self.requests.finish_pending();
            self.polls.poll_if_due();
        };
        Poll { period: POLL_PERIOD, run: Box::new(run) }
    }
}

impl Probe for SyncPoints {
    fn attach(&'static self, translation: &Translation) {
        for index in translation.halts() {
            translation.block.instruction(index).call(|_: &_| self.polls.before_halt());
        }
        self.requests.attach(translation);
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}
