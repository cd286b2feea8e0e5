//! The socket over which a sampler asks the host, while its vCPU is held.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;

use qperf_format::hold::{Hold, Reply};

use crate::sync::lock;

/// It is empty once the host has hung up or ended the recording.
pub struct HostLink(Mutex<Option<BufReader<UnixStream>>>);

impl HostLink {
    pub fn connect(socket: &Path) -> io::Result<Self> {
        Ok(Self(Mutex::new(Some(BufReader::new(UnixStream::connect(socket)?)))))
    }

    pub fn is_open(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// Waits for the host's reply, if it still gives any.
    pub fn ask(&self, hold: &Hold) -> Option<Reply> {
        let mut link = lock(&self.0);
        let stream = link.as_mut()?;
        let reply = hold.send(stream.get_ref()).and_then(|()| Reply::receive(stream)).ok();
        if matches!(reply, None | Some(Reply::End)) {
            *link = None;
        }
        reply
    }
}
