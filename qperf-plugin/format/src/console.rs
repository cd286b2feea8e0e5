//! Turns the guest's console bytes into the text that a person would see, and searches that text.
//! Everything here takes one byte at a time, so it does not matter how reads split the stream.

const ESCAPE: u8 = 0x1b;
/// The most bytes in an escape sequence, so that a stray escape byte cannot hide all later text.
const LONGEST_SEQUENCE: u16 = 512;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    Escape,
    ControlSequence,
    /// An operating system command, such as one that sets the window's title.
    Command,
}

/// Drops terminal escape sequences, carriage returns and NULs.
#[derive(Clone, Default)]
pub struct VisibleText {
    state: State,
    hidden: u16,
}

impl VisibleText {
    pub fn of(text: &[u8]) -> Vec<u8> {
        let mut visible = Self::default();
        text.iter().copied().filter(|&byte| visible.shows(byte)).collect()
    }

    /// Takes the next byte, and says whether a terminal would show it.
    pub fn shows(&mut self, byte: u8) -> bool {
        if byte == b'\n' || self.hidden > LONGEST_SEQUENCE {
            *self = Self::default();
        }
        self.state = match (self.state, byte) {
            (_, ESCAPE) => {
                self.hidden = 0;
                State::Escape
            }
            (State::Text, _) => return !matches!(byte, b'\r' | 0),
            (State::Escape, b'[') => State::ControlSequence,
            (State::Escape, b']') => State::Command,
            (State::Escape, 0x20..=0x2f) | (State::ControlSequence, 0x20..=0x3f) => self.state,
            (State::Escape | State::ControlSequence, _) | (State::Command, 0x07) => State::Text,
            (State::Command, _) => State::Command,
        };
        self.hidden += 1;
        false
    }
}

/// Finds a text in a stream of visible bytes.
#[derive(Clone)]
pub struct Matcher {
    wanted: Vec<u8>,
    recent: Vec<u8>,
}

impl Matcher {
    pub fn new(text: &str) -> Self {
        Self { wanted: VisibleText::of(text.as_bytes()), recent: Vec::new() }
    }

    /// Takes the next visible byte, and says whether the wanted text ends with it.
    pub fn completed_by(&mut self, byte: u8) -> bool {
        if self.recent.len() >= 2 * self.wanted.len() + 64 {
            self.recent.drain(..self.recent.len() - self.wanted.len());
        }
        self.recent.push(byte);
        self.wanted.last() == Some(&byte) && self.recent.ends_with(&self.wanted)
    }
}

/// Recognizes what a line editor paints after Enter, which is often the prompt and the command once
/// more. A repaint lasts up to the first newline.
#[derive(Clone, Default)]
pub struct Repaint {
    /// The console's length at Enter, and the characters with which a repaint may begin.
    awaited: Option<(u64, Vec<u8>)>,
    is_under_way: bool,
}

impl Repaint {
    /// Expects a repaint. `length` is the console's length at Enter, and `starts` has the
    /// characters with which a repaint may begin. It is `None` for a shell without echo, which
    /// repaints nothing.
    pub fn after_enter(length: u64, starts: Option<&str>) -> Self {
        Self { awaited: starts.map(|starts| (length, starts.into())), is_under_way: false }
    }

    /// Takes a visible byte, after which the console is `length` bytes long, and says whether the byte
    /// is part of the repaint.
    pub fn includes(&mut self, byte: u8, length: u64) -> bool {
        // Some shells echo Enter as a bare carriage return, and the command's output follows at
        // once. More hidden bytes than that are an escape sequence, which begins a repaint.
        if let Some((entered_at, starts)) = self.awaited.take() {
            self.is_under_way =
                length > entered_at + 2 || !byte.is_ascii_graphic() || starts.contains(&byte);
        }
        self.is_under_way &= byte != b'\n';
        self.is_under_way
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ends(marker: &str, console: &[u8]) -> Vec<usize> {
        let (mut visible, mut matcher) = (VisibleText::default(), Matcher::new(marker));
        (1..=console.len())
            .filter(|end| visible.shows(console[end - 1]) && matcher.completed_by(console[end - 1]))
            .collect()
    }

    #[test]
    fn colour_and_carriage_returns_do_not_hide_a_marker() {
        assert_eq!(ends("GO", b"\x1b[1;32mG\x1b(B\x1b[mO\r\n"), [15]);
        assert_eq!(ends("GO\n", b"GOOD\r\nGO\r\n"), [10]);
        assert_eq!(ends("GO", b"\x1b]0;GO\x07GO"), [9]);
    }

    #[test]
    fn a_stray_escape_hides_no_more_than_its_line() {
        assert_eq!(ends("GO", b"\x1b]junk\nGO"), [9]);
    }

    proptest! {
        #[test]
        fn every_occurrence_is_found(marker in "[ab]{1,5}", console in "[ab\n]{0,400}") {
            let expected: Vec<_> =
                (1..=console.len()).filter(|&end| console[..end].ends_with(&marker)).collect();
            prop_assert_eq!(ends(&marker, console.as_bytes()), expected);
        }
    }
}
