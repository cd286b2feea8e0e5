//! Watches the console for the prompt's text, and says when typing may begin.

use qperf_format::console::{Matcher, VisibleText};

use super::pace::{Pace, Times};

pub struct Prompt {
    pub text: Vec<u8>,
    matcher: Matcher,
    latest: Option<Appearance>,
    /// The first character of the console's present line.
    line_start: Option<u8>,
}

struct Appearance {
    at: u64,
    /// The first character of the line that had the prompt.
    line_start: Option<u8>,
    /// A newline has followed. Either a log line came after the prompt, or the text was no prompt.
    newline_followed: bool,
}

impl Prompt {
    pub fn new(text: &str) -> Self {
        let (matcher, text) = (Matcher::new(text), VisibleText::of(text.as_bytes()));
        Self { text, matcher, latest: None, line_start: None }
    }

    /// Takes a visible byte, and says whether it completes the prompt.
    pub fn read(&mut self, byte: u8, now: u64) -> bool {
        if byte == b'\n' {
            self.line_start = None;
            self.latest.iter_mut().for_each(|it| it.newline_followed = true);
        } else if byte.is_ascii_graphic() {
            self.line_start.get_or_insert(byte);
        }
        let is_complete = self.matcher.completed_by(byte);
        if is_complete {
            let line_start = self.line_start;
            self.latest = Some(Appearance { at: now, line_start, newline_followed: false });
        }
        is_complete
    }

    pub fn has_appeared(&self) -> bool {
        self.latest.is_some()
    }

    /// Forgets the latest prompt, so that only a later prompt counts.
    pub fn forget(&mut self) {
        self.latest = None;
    }

    /// When typing may begin, if the prompt has appeared. A newline after it calls for a longer silence.
    pub fn ready_at(&self, times: Times, pace: &Pace) -> Option<u64> {
        let &Appearance { at, newline_followed, .. } = self.latest.as_ref()?;
        Some(match newline_followed {
            true => times.quiet_at(pace.echo_timeout, at + pace.loss_timeout),
            false => times.quiet_at(pace.idle_gap, at + pace.echo_timeout),
        })
    }

    /// The characters with which a line editor may begin to paint the prompt and this command again.
    pub fn repaint_starts(&self, command: &str) -> String {
        let first = |text: &[u8]| text.iter().copied().find(u8::is_ascii_graphic);
        let line_start = self.latest.as_ref().and_then(|it| it.line_start);
        let starts = [line_start, first(&self.text), first(command.as_bytes())];
        starts.into_iter().flatten().map(char::from).collect()
    }
}
