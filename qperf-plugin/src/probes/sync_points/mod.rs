//! Holds the guest wherever something of the host's could otherwise reach it in host time: at looks,
//! so that keys can be typed, and after requests to devices, until QEMU has finished them.

mod caller;
mod looks;
mod requests;
mod semihosting;

use qperf_format::hold::LOOK_PERIOD;

use super::probe::{Poll, Probe, Translation};
use crate::sampling::{HostLink, Samplers};
use crate::sync::forever;
use caller::Caller;
use looks::Looks;
use requests::Requests;

pub struct SyncPoints {
    looks: Looks,
    requests: Requests,
}

impl SyncPoints {
    /// `end` closes the recording.
    pub fn new(
        samplers: &'static Samplers,
        host: &'static HostLink,
        end: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let caller = forever(Caller { host, end: Box::new(end) });
        let (looks, requests) = (Looks::new(samplers, caller), Requests::new(samplers, caller));
        Self { looks, requests }
    }

    pub fn poll(&'static self) -> Poll {
        let run = move |_: &_| {
            self.requests.finish_pending();
            self.looks.look_if_due();
        };
        Poll { period: LOOK_PERIOD, run: Box::new(run) }
    }
}

impl Probe for SyncPoints {
    fn attach(&'static self, translation: &Translation) {
        self.looks.attach(translation);
        self.requests.attach(translation);
    }

    fn stays_while_disabled(&self) -> bool {
        true
    }
}
