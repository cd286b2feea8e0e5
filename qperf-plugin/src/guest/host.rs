//! The socket over which the plugin asks the host about what it finds in the guest.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;

use qperf_format::question::{Answer, Question};

use crate::qemu::waiting;
use crate::sync::lock;

pub struct Questions(Mutex<BufReader<UnixStream>>);

impl Questions {
    pub fn connect(socket: &Path) -> io::Result<Self> {
        Ok(Self(Mutex::new(BufReader::new(UnixStream::connect(socket)?))))
    }

    /// `None` once the host has hung up.
    pub fn ask(&self, question: &Question) -> Option<Answer> {
        let stream = &mut *lock(&self.0);
        waiting::visibly(|| {
            question.send(stream.get_ref()).and_then(|()| Answer::receive(stream)).ok()
        })
    }
}
