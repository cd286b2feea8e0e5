//! Holds the guest wherever something of the host's could otherwise reach it in host time: at looks,
//! so that keys can be typed, and after requests to devices, until QEMU has finished them.

mod caller;
mod looks;
mod requests;
mod semihosting;

use qperf_format::hold::LOOK_PERIOD;

use super::probe::{Poll, Probe, Translation};
use crate::lane::{HostLink, Lanes};
use crate::sync::forever;
use caller::Caller;
use looks::Looks;
use requests::Requests;

pub struct Holds {
    looks: Looks,
    requests: Requests,
}

impl Holds {
    /// `end` closes the recording.
    pub fn new(
        lanes: &'static Lanes,
        host: &'static HostLink,
        end: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let caller = forever(Caller { host, end: Box::new(end) });
        let (looks, requests) = (Looks::new(lanes, caller), Requests::new(lanes, caller));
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

impl Probe for Holds {
    fn attach(&'static self, translation: &Translation) {
        self.looks.attach(translation);
        self.requests.attach(translation);
    }

    fn stays_at_rest(&self) -> bool {
        true
    }
}
