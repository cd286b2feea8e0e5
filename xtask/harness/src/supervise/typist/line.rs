//! Types one command, each key once the key before has been echoed. Only the key itself must show, so
//! wrapped lines, colours and redraws do not matter.

use super::pace::{Pace, Times};

/// At least this much of the latest console text is kept, and at most twice as much.
const KEPT_BYTES: usize = 16 << 10;
/// A redrawn line must show only this many of the last keys, as an editor may scroll sideways.
const REDRAWN_KEYS: usize = 8;

pub enum Next {
    Press(char),
    WaitUntil(u64),
    /// Only Enter is left to press.
    Complete,
    /// A key was lost or changed on its way.
    Garbled,
}

/// Whether the shell echoes keys. Without an echo, keys are typed at a fixed pace.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Echoing {
    #[default]
    Unknown,
    On,
    Off,
}

#[derive(Default)]
pub struct Line {
    pub command: String,
    prompt: Vec<u8>,
    /// How many bytes of the command were sent.
    sent: usize,
    pub echoing: Echoing,
    /// The console's visible text since the line began.
    pub shown: Vec<u8>,
    shown_since_key: Vec<u8>,
    /// Whether the guest has printed any byte since the last key, even an invisible one.
    has_reacted: bool,
}

impl Line {
    pub fn new(command: String, prompt: &[u8], echoing: Echoing) -> Self {
        Self { command, prompt: prompt.into(), echoing, ..Self::default() }
    }

    /// Whether the shell has painted its prompt again at each key.
    pub fn is_redrawn(&self) -> bool {
        contains(&self.shown_since_key, &self.prompt)
            && self.shown_since_key.len() > self.prompt.len()
    }

    pub fn read(&mut self, byte: u8, is_visible: bool) {
        self.has_reacted = true;
        if !is_visible {
            return;
        }
        for text in [&mut self.shown, &mut self.shown_since_key] {
            if text.len() == 2 * KEPT_BYTES {
                text.drain(..KEPT_BYTES);
            }
            text.push(byte);
        }
    }

    pub fn has_echo(&self) -> bool {
        self.echoing == Echoing::On || is_subsequence(&graphic(self.sent().as_bytes()), &self.shown)
    }

    pub fn sent(&self) -> &str {
        &self.command[..self.sent]
    }

    pub fn next_key(&mut self, times: Times, pace: &Pace) -> Next {
        if let Some(not_yet) = self.await_last_key(times, pace) {
            return not_yet;
        }
        let Some(key) = self.command[self.sent..].chars().next() else { return Next::Complete };
        self.sent += key.len_utf8();
        self.shown_since_key.clear();
        self.has_reacted = false;
        Next::Press(key)
    }

    /// Like [`Self::next_key`], but after the last key it waits for silence and checks a late echo.
    pub fn next(&mut self, times: Times, pace: &Pace) -> Next {
        match self.next_key(times, pace) {
            Next::Complete => {}
            not_yet => return not_yet,
        }
        let is_damaged = self.has_damaged_late_echo();
        let silence = if is_damaged { pace.loss_timeout } else { pace.idle_gap };
        match times.quiet_at(silence, times.last_key + silence + pace.echo_timeout) {
            end if times.now < end => Next::WaitUntil(end),
            _ if is_damaged => Next::Garbled,
            _ => Next::Complete,
        }
    }

    /// Returns `None` once the last key has been echoed, or needs no echo.
    fn await_last_key(&mut self, times: Times, pace: &Pace) -> Option<Next> {
        let key = self.sent().chars().next_back()?;
        let wait = |end| (times.now < end).then_some(Next::WaitUntil(end));
        if self.echoing == Echoing::Off {
            return wait(times.last_key + pace.blind_gap);
        }
        if self.is_echoed(key) {
            // A log line may contain the key by chance, so text with a newline does not prove an echo.
            if !self.shown_since_key.contains(&b'\n') {
                self.echoing = Echoing::On;
            }
            // A guest that has halted has finished its echo, and may have no timer to wake it.
            let gap = if times.is_halted { 0 } else { pace.key_gap };
            return wait(times.quiet_at(gap, times.last_key + pace.idle_gap));
        }
        if key.is_control() {
            return wait(times.last_key + pace.idle_gap);
        }
        if self.echoing == Echoing::On {
            return wait(times.last_key + pace.loss_timeout).or(Some(Next::Garbled));
        }
        let waiting = wait(times.last_key + pace.echo_timeout);
        if waiting.is_none() {
            self.echoing = Echoing::Off;
        }
        waiting
    }

    fn is_echoed(&self, key: char) -> bool {
        if !key.is_ascii_graphic() {
            return self.has_reacted;
        }
        // A redrawn line repeats earlier keys, and an earlier key must not pass for the latest.
        let (text, sent) = (&self.shown_since_key, self.sent().as_bytes());
        let is_redrawn =
            contains(text, &self.prompt) && !text.contains(&b'\n') && !contains(sent, &self.prompt);
        let (keys, wanted) = (graphic(sent), if is_redrawn { REDRAWN_KEYS } else { 1 });
        is_subsequence(&keys[keys.len().saturating_sub(wanted)..], text)
    }

    /// Whether a shell that seemed silent has echoed most of the command, but not all. Such a
    /// shell has lost or changed the very first key.
    fn has_damaged_late_echo(&self) -> bool {
        let (sent, shown) = (graphic(self.sent().as_bytes()), graphic(&self.shown));
        let is_part = |text: &[u8]| !text.is_empty() && is_subsequence(text, &sent);
        !self.has_echo()
            && 2 * shown.len() >= sent.len()
            && (is_part(&shown) || shown.get(1..).is_some_and(is_part))
    }
}

fn graphic(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(u8::is_ascii_graphic).collect()
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

fn is_subsequence(part: &[u8], text: &[u8]) -> bool {
    let mut text = text.iter();
    part.iter().all(|wanted| text.any(|byte| byte == wanted))
}
