//! QEMU's monitor for people. Unlike QMP it is served by the main loop, one byte in each round, so
//! its prompt also shows that the main loop has done all that was waiting.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

const PROMPT: &[u8] = b"\n(qemu) ";
/// How often a wait for the prompt asks whether to go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct HumanMonitor {
    stream: UnixStream,
    unread: Vec<u8>,
    /// The prompts that QEMU has yet to print. The first follows its greeting.
    owed_prompts: usize,
}

impl HumanMonitor {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(CHECK_INTERVAL))?;
        Ok(Self { stream, unread: Vec::new(), owed_prompts: 1 })
    }

    /// Runs the lines, and gives what the last one printed. Gives `None` if QEMU has gone, or once
    /// `gives_up` says so of the time waited.
    pub fn run(
        &mut self,
        lines: &[&str],
        mut gives_up: impl FnMut(Duration) -> bool,
    ) -> Option<String> {
        self.stream.write_all(format!("{}\n", lines.join("\n")).as_bytes()).ok()?;
        self.owed_prompts += lines.len();
        let (began, mut buffer, mut searched) = (Instant::now(), [0; 8192], 0);
        loop {
            while let Some(at) =
                self.unread[searched..].windows(PROMPT.len()).position(|it| it == PROMPT)
            {
                let end = std::mem::take(&mut searched) + at;
                let printed: Vec<_> = self.unread.drain(..end + PROMPT.len()).collect();
                self.owed_prompts = self.owed_prompts.saturating_sub(1);
                if self.owed_prompts == 0 {
                    let printed = String::from_utf8_lossy(&printed[..end]);
                    // The first line is the echo.
                    return Some(printed.split_once('\n').unwrap_or_default().1.into());
                }
            }
            searched = self.unread.len().saturating_sub(PROMPT.len());
            match self.stream.read(&mut buffer) {
                Ok(0) => return None,
                Ok(count) => self.unread.extend(&buffer[..count]),
                Err(error) if !is_timeout(&error) || gives_up(began.elapsed()) => return None,
                Err(_) => {}
            }
        }
    }
}

/// Whether a read can simply be tried again.
pub fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
