//! Our end of QEMU's machine protocol (QMP). Nothing here blocks.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::Value;

pub struct Monitor {
    listener: UnixListener,
    stream: Option<UnixStream>,
    unread: Vec<u8>,
    starts_guest: bool,
    /// QEMU takes commands once it has greeted us.
    is_greeted: bool,
    /// Why QEMU is shutting down, in its own words, such as `guest-shutdown`.
    pub shutdown_reason: Option<String>,
}

impl Monitor {
    /// With `starts_guest`, a stopped guest is started as soon as QEMU reports its events.
    pub fn listen(socket: &Path, starts_guest: bool) -> io::Result<Self> {
        // An earlier run with the same scratch folder leaves its socket behind.
        let _ = std::fs::remove_file(socket);
        let listener = UnixListener::bind(socket)?;
        listener.set_nonblocking(true)?;
        let (stream, unread, shutdown_reason) = Default::default();
        Ok(Self { listener, stream, unread, starts_guest, is_greeted: false, shutdown_reason })
    }

    /// Takes QEMU's call when it comes, and reads its messages so that they do not pile up.
    pub fn poll(&mut self) {
        if self.stream.is_none() {
            let stream = self.listener.accept().ok().map(|(stream, _)| stream);
            self.stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok());
        }
        let Some(stream) = &mut self.stream else { return };
        // This ends in an error when there is no more for now, and keeps what it read.
        let _ = stream.read_to_end(&mut self.unread);
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<_> = self.unread.drain(..whole).collect();
        let messages = serde_json::Deserializer::from_slice(&lines).into_iter();
        messages.map_while(Result::ok).for_each(|message| self.take(&message));
    }

    /// Whether the request was sent.
    pub fn quit(&mut self) -> bool {
        self.is_greeted && self.execute("quit")
    }

    fn take(&mut self, message: &Value) {
        if message["QMP"].is_object() {
            // QEMU runs commands in order, so events are on before the guest starts.
            self.is_greeted = self.execute("qmp_capabilities");
            if self.starts_guest {
                self.execute("cont");
            }
        } else if message["event"] == "SHUTDOWN" {
            self.shutdown_reason = message["data"]["reason"].as_str().map(str::to_owned);
        }
    }

    fn execute(&mut self, command: &str) -> bool {
        let message = format!("{}\n", serde_json::json!({ "execute": command }));
        self.stream.as_mut().is_some_and(|stream| stream.write_all(message.as_bytes()).is_ok())
    }
}
