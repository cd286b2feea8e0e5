//! Our end of QEMU's machine protocol (QMP). Nothing here blocks.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

pub struct Monitor {
    listener: UnixListener,
    stream: Option<UnixStream>,
    unread: Vec<u8>,
    /// Why QEMU is shutting down, in its own words, such as `guest-shutdown`.
    pub shutdown_reason: Option<String>,
}

impl Monitor {
    pub fn listen(socket: &Path) -> io::Result<Self> {
        // An earlier run with the same scratch folder leaves its socket behind.
        let _ = std::fs::remove_file(socket);
        let listener = UnixListener::bind(socket)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, stream: None, unread: Vec::new(), shutdown_reason: None })
    }

    /// Takes QEMU's call when it comes, and reads its events so that they do not pile up.
    pub fn poll(&mut self) {
        if self.stream.is_none() {
            let stream = self.listener.accept().ok().map(|(stream, _)| stream);
            self.stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok());
            self.execute("qmp_capabilities");
        }
        let Some(stream) = &mut self.stream else { return };
        // This ends in an error when there is no more for now, and keeps what it read.
        let _ = stream.read_to_end(&mut self.unread);
        let whole_lines =
            self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        for message in serde_json::Deserializer::from_slice(&self.unread[..whole_lines]).into_iter()
        {
            let Ok::<serde_json::Value, _>(message) = message else { break };
            if message["event"] == "SHUTDOWN" {
                self.shutdown_reason = message["data"]["reason"].as_str().map(str::to_owned);
            }
        }
        self.unread.drain(..whole_lines);
    }

    /// Whether the command was sent.
    pub fn execute(&mut self, command: &str) -> bool {
        let message = format!("{}\n", serde_json::json!({ "execute": command }));
        self.stream.as_mut().is_some_and(|stream| stream.write_all(message.as_bytes()).is_ok())
    }
}
