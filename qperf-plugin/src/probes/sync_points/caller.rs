//! Makes a hold, and ends the recording if the host says so.

use qperf_format::hold::{Hold, Reply};

use crate::sampling::HostLink;

pub struct Caller {
    pub host: &'static HostLink,
    pub end: Box<dyn Fn() + Send + Sync>,
}

impl Caller {
    /// No sampler may be locked, as the end of the recording flushes them all.
    pub fn hold(&self, hold: &Hold) -> Option<Reply> {
        let reply = self.host.ask(hold);
        if reply == Some(Reply::End) {
            (self.end)();
        }
        reply
    }
}
