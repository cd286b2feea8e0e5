//! Answers a guest's escape sequences, such as a request for the cursor's position, as a terminal of
//! 80 by 24 would. Some shells wait for such a reply before they read a key.

use std::collections::VecDeque;
use std::mem;

use qperf_format::console::Matcher;
use vt100::{Callbacks, Parser, Screen};

const ROWS: u16 = 24;
const COLUMNS: u16 = 80;
/// The console is searched for an echo of this many of the latest replies.
const WATCHED_REPLIES: usize = 8;

pub struct Terminal {
    screen: Parser<Queries>,
    /// The latest replies, each without its escape byte, which an echo may drop or spell out.
    watched: VecDeque<Matcher>,
    /// A guest that has echoed a reply gets no more replies.
    is_answering: bool,
}

pub enum Reaction {
    Reply(String),
    /// A reply came back as echo, so the guest took it for typed text.
    ReplyEchoed,
}

impl Terminal {
    pub fn new() -> Self {
        Self {
            screen: Parser::new_with_callbacks(ROWS, COLUMNS, 0, Queries::default()),
            watched: VecDeque::new(),
            is_answering: true,
        }
    }

    pub fn read(&mut self, byte: u8) -> Option<Reaction> {
        let is_echoed = Vec::from_iter(self.watched.iter_mut().map(|it| it.completed_by(byte)));
        if let Some(echoed) = is_echoed.iter().position(|&is_echoed| is_echoed) {
            self.watched.remove(echoed);
            self.is_answering = false;
            return Some(Reaction::ReplyEchoed);
        }
        if !self.is_answering {
            return None;
        }
        // Under QEMU, the host's terminal still turns each newline into CR LF, so this one does too.
        self.screen.process(if byte == b'\n' { b"\r\n" } else { std::slice::from_ref(&byte) });
        let Queries { reply, synonym } = mem::take(self.screen.callbacks_mut());
        synonym.inspect(|sequence| self.screen.process(sequence.as_bytes()));
        let reply = reply?;
        self.watched.push_front(Matcher::new(&reply));
        self.watched.truncate(WATCHED_REPLIES);
        Some(Reaction::Reply(format!("\x1b{reply}")))
    }
}

#[derive(Default)]
struct Queries {
    /// The reply to the latest query, without its escape byte.
    reply: Option<String>,
    /// This sequence, which `vt100` knows, stands in for a cursor movement that `vt100` did not handle.
    synonym: Option<String>,
}

impl Callbacks for Queries {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let parameter = |n: usize| parameters.get(n).and_then(|it| it.first()).map_or(0, |it| *it);
        let (row, column) = screen.cursor_position();
        let position = format!("{};{}R", row + 1, COLUMNS.min(column + 1));
        match (prefix, action, parameter(0)) {
            (None, 'n', 5) => self.reply = Some("[0n".into()),
            (None, 'n', 6) => self.reply = Some(format!("[{position}")),
            (Some(b'?'), 'n', 6) => self.reply = Some(format!("[?{position}")),
            (None, 'c', 0) => self.reply = Some("[?1;2c".into()),
            (Some(b'>'), 'c', 0) => self.reply = Some("[>0;0;0c".into()),
            (None, 't', 18) => self.reply = Some(format!("[8;{ROWS};{COLUMNS}t")),
            (None, 's', _) => self.synonym = Some("\x1b7".into()),
            (None, 'u', _) => self.synonym = Some("\x1b8".into()),
            (None, 'f', row) => self.synonym = Some(format!("\x1b[{row};{}H", parameter(1))),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn replies(console: &[u8]) -> String {
        let mut terminal = Terminal::new();
        let text = |reaction| match reaction {
            Reaction::Reply(reply) => reply.replace('\x1b', "^"),
            Reaction::ReplyEchoed => " echoed".into(),
        };
        console.iter().filter_map(|&byte| terminal.read(byte)).map(text).collect()
    }

    #[test]
    fn the_cursor_is_reported_where_it_is() {
        assert_eq!(replies("boot\n\x1b[32mé>\x1b[m \x1b[6n".as_bytes()), "^[2;4R");
        assert_eq!(replies(b"ab\x1b[s\x1b[999;999f\x1b[6n\x1b[u\x1b[6n"), "^[24;80R^[1;3R");
        assert_eq!(replies(b"\x1b[5n\x1b[c\x1b[>c\x1b[18t"), "^[0n^[?1;2c^[>0;0;0c^[8;24;80t");
    }

    #[test]
    fn a_guest_that_echoes_a_reply_gets_no_more() {
        assert_eq!(replies(b"$ \x1b[6n^[[1;3R\n$ \x1b[6n"), "^[1;3R echoed");
    }

    proptest! {
        #[test]
        fn no_console_text_breaks_the_terminal(
            noise in "(\x1b\\[[0-9]{0,3}(;[0-9]{1,3})?[@A-MPSTXdfrsu]|[ab\t\n\x08界\u{301}]{1,90}){0,40}",
        ) {
            let replies = replies(format!("{noise}\x1b[5n").as_bytes());
            prop_assert_eq!(replies, "^[0n");
        }
    }
}
