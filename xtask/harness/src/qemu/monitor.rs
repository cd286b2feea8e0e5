//! A client of QEMU's machine protocol (QMP), which runs commands and tells how the guest ended.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const CALL_PAUSE: Duration = Duration::from_micros(200);

/// A request to a disk that the host could not carry out.
pub struct DiskFault {
    pub is_full: bool,
    pub reason: String,
}

#[derive(Default)]
pub struct Monitor {
    listener: Option<UnixListener>,
    stream: Option<UnixStream>,
    unread: Vec<u8>,
    /// QEMU has sent its greeting. From then on it queues commands, even before it is ready.
    is_greeted: bool,
    has_hung_up: bool,
    /// The answer to the last command, or QEMU's reason for refusing it.
    answer: Option<Result<Value, String>>,
    /// QEMU has built its machine, takes commands and reports its events.
    pub is_ready: bool,
    /// Why QEMU is shutting down, in its own words, such as `guest-shutdown`.
    pub shutdown_reason: Option<String>,
    /// The guest has reset itself, and QEMU went on.
    pub has_rebooted: bool,
    /// The run's first disk fault.
    pub disk_fault: Option<DiskFault>,
    /// No answer is awaited beyond this time.
    pub deadline: Option<Instant>,
}

impl Monitor {
    pub fn new(listener: UnixListener) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    /// Accepts QEMU's connection when it comes, and reads its messages so that they do not pile up. This
    /// never blocks.
    pub fn poll(&mut self) {
        if let (None, Some(listener)) = (&self.stream, &self.listener) {
            let stream = listener.accept().ok().map(|(stream, _)| stream);
            self.stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok());
        }
        let Some(stream) = &mut self.stream else { return };
        // The read ends in an error when there is no more for now, and keeps what it got.
        self.has_hung_up = stream.read_to_end(&mut self.unread).is_ok();
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<_> = self.unread.drain(..whole).collect();
        let messages = serde_json::Deserializer::from_slice(&lines).into_iter();
        messages.map_while(Result::ok).for_each(|message| self.handle(message));
    }

    /// Sends a command without waiting for its answer, and says whether it was sent.
    pub fn execute(&mut self, command: &str) -> bool {
        self.is_greeted && self.send(&json!({ "execute": command }))
    }

    /// Runs a command and waits for its answer. No other command may be under way.
    pub fn call(&mut self, command: &str, arguments: Value) -> Result<Value, String> {
        self.answer = None;
        let is_sent =
            self.send(&json!({ "execute": command, "arguments": arguments, "id": command }));
        while is_sent && self.answer.is_none() && !self.has_hung_up && !self.is_overdue() {
            thread::sleep(CALL_PAUSE);
            self.poll();
        }
        self.answer.take().unwrap_or_else(|| Err("QEMU did not answer".into()))
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn handle(&mut self, mut message: Value) {
        if message["QMP"].is_object() {
            self.is_greeted = self.send(&json!({ "execute": "qmp_capabilities" }));
        } else if message["event"] == "SHUTDOWN" {
            self.shutdown_reason = message["data"]["reason"].as_str().map(str::to_owned);
        } else if message["event"] == "RESET" {
            self.has_rebooted |= message["data"]["guest"] == true;
        } else if message["event"] == "BLOCK_IO_ERROR" {
            let is_full = message["data"]["nospace"] == true;
            let reason = message["data"]["reason"].as_str().unwrap_or_default().into();
            self.disk_fault.get_or_insert(DiskFault { is_full, reason });
        } else if message["id"].is_null() {
            // A reply without an id is to the handshake or to `execute`, and must not pass for the
            // answer to a call.
            self.is_ready |= message.get("return").is_some();
        } else if let Some(reason) = message["error"]["desc"].as_str() {
            self.answer = Some(Err(reason.into()));
        } else if let Some(answer) = message.get_mut("return") {
            self.answer = Some(Ok(answer.take()));
        }
    }

    fn send(&mut self, message: &Value) -> bool {
        let line = format!("{message}\n");
        self.stream.as_mut().is_some_and(|stream| stream.write_all(line.as_bytes()).is_ok())
    }
}
