//! Holds the plugin's end of its two channels to the *harness*, the qperf process that runs QEMU. On
//! each channel, a vCPU sends a request and waits for the reply.

use std::sync::{Mutex, OnceLock};

use qperf_format::link::{Answer, Connection, Question, SyncPoint, SyncReply};

use crate::qemu::waiting;
use crate::sync::lock;

/// Asks the harness about files of code and about the guest's memory.
pub struct Questions(pub Mutex<Connection>);

impl Questions {
    /// Gives `None` once the harness has hung up.
    pub fn ask(&self, question: &Question) -> Option<Answer> {
        let connection = &mut *lock(&self.0);
        waiting::visibly(|| connection.call(question).ok())
    }
}

/// Stops the vCPU of a deterministic run while the harness handles a [`SyncPoint`], for example by
/// typing into the console or by waiting for QEMU to finish a disk request.
pub struct SyncChannel {
    /// The connection is dropped once the harness has hung up or ended the recording.
    connection: Mutex<Option<Connection>>,
    /// Closes the recording, when the harness replies that it ends here.
    pub on_end: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl SyncChannel {
    pub fn new(connection: Connection) -> Self {
        Self { connection: Mutex::new(Some(connection)), on_end: OnceLock::new() }
    }

    pub fn is_open(&self) -> bool {
        lock(&self.connection).is_some()
    }

    /// Waits for the harness's reply, and gives `None` if the channel is closed.
    ///
    /// If the harness replies `End`, this closes the recording, which locks every sampler. So to
    /// avoid a deadlock, the caller may hold a sampler's lock only for `Identify` and `ReadClock`,
    /// to which the harness never replies `End`.
    pub fn sync(&self, point: &SyncPoint) -> Option<SyncReply> {
        let mut connection = lock(&self.connection);
        let reply = connection.as_mut()?.call(point).ok();
        if matches!(reply, None | Some(SyncReply::End)) {
            *connection = None;
        }
        drop(connection);
        if let (Some(SyncReply::End), Some(on_end)) = (&reply, self.on_end.get()) {
            on_end();
        }
        reply
    }
}
