//! A client of QEMU's human monitor (HMP). Unlike QMP it runs in the main loop, which reads one byte
//! per iteration. So its prompt also shows that the main loop has finished all pending work.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::threads::Threads;

const PROMPT: &[u8] = b"\n(qemu) ";
/// How often a wait for the prompt checks whether to give up.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// On a host that does not show threads, a main loop that is silent this long is taken as blocked.
const BLOCKED_AFTER: Duration = Duration::from_secs(2);

/// Why a command got no answer.
#[derive(PartialEq)]
pub enum Silence {
    /// The main loop waits for a vCPU, as it does to reset the machine or to stop it.
    Blocked,
    /// QEMU has gone, or the caller gave up.
    Abandoned,
}

pub struct HumanMonitor {
    pub threads: Option<Threads>,
    stream: UnixStream,
    unread: Vec<u8>,
    /// The prompts that QEMU has yet to print. The first follows its greeting.
    owed_prompts: usize,
}

impl HumanMonitor {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(CHECK_INTERVAL))?;
        Ok(Self { threads: Threads::of_peer(&stream), stream, unread: Vec::new(), owed_prompts: 1 })
    }

    /// Runs the lines, and gives what the last one printed. This waits for as long as QEMU can go on,
    /// however slowly, unless `gives_up` says otherwise.
    pub fn run(
        &mut self,
        lines: &[&str],
        mut gives_up: impl FnMut() -> bool,
    ) -> Result<String, Silence> {
        let text = format!("{}\n", lines.join("\n"));
        self.stream.write_all(text.as_bytes()).map_err(|_| Silence::Abandoned)?;
        self.owed_prompts += lines.len();
        let (began, mut buffer, mut searched) = (Instant::now(), [0; 8192], 0);
        let mut seems_blocked = false;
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
                    return Ok(printed.split_once('\n').unwrap_or_default().1.into());
                }
            }
            searched = self.unread.len().saturating_sub(PROMPT.len());
            match self.stream.read(&mut buffer) {
                Ok(0) => return Err(Silence::Abandoned),
                Ok(count) => {
                    self.unread.extend(&buffer[..count]);
                    seems_blocked = false;
                }
                Err(error) if !is_timeout(&error) || gives_up() => return Err(Silence::Abandoned),
                // One more read shows that QEMU did not answer just before it went to sleep.
                Err(_) if seems_blocked => return Err(Silence::Blocked),
                Err(_) => seems_blocked = self.sleeps_between_commands(began),
            }
        }
    }

    /// Whether the main loop sleeps although it has input, which shows that it is blocked. Inside a
    /// command a sleep shows nothing, since the command may be waiting for a disk.
    fn sleeps_between_commands(&self, began: Instant) -> bool {
        let is_in_command = self.unread.contains(&b'\n');
        let threads = self.threads.as_ref();
        !is_in_command && threads.map_or(began.elapsed() > BLOCKED_AFTER, Threads::are_asleep)
    }
}

/// Whether a read can simply be tried again.
fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
