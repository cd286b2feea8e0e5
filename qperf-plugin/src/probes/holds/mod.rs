//! Holds the guest wherever something of the host's could otherwise reach it in host time: at looks,
//! so that keys can be typed, and after requests to devices, until QEMU has finished them.

mod caller;
mod looks;
mod requests;

use std::sync::Once;

use qperf_format::hold::{Hold, LOOK_PERIOD};

use super::probe::{Poll, Probe, Translation};
use crate::lane::{HostLink, Lanes};
use crate::sync::forever;
use caller::Caller;
use looks::Looks;
use requests::Requests;

pub struct Holds {
    caller: &'static Caller,
    looks: Looks,
    requests: Requests,
    started: Once,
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
        Self { caller, looks, requests, started: Once::new() }
    }

    pub fn poll(&'static self, vcpus: usize) -> Poll {
        let run = move |_: &_| {
            self.started.call_once(|| drop(self.caller.hold(&Hold::Start { vcpus: vcpus as u32 })));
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
}
