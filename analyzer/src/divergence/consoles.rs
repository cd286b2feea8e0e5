//! Compares console logs and picks lines from them, without holding either in memory.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use qperf_format::console::VisibleText;
use serde::Serialize;

use crate::support::{Error, printable};

const MAX_LINE_BYTES: usize = 160;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    /// The line's number in `console.log`, from 1.
    pub number: u64,
    pub text: String,
}

/// The position of the first byte that the logs do not share.
pub fn first_difference([first, other]: [&Path; 2]) -> Result<Option<u64>, Error> {
    let (mut first, mut other) = (bytes(first)?, bytes(other)?);
    let mut position = 0;
    loop {
        match (first.next().transpose()?, other.next().transpose()?) {
            (None, None) => return Ok(None),
            (one, another) if one != another => return Ok(Some(position)),
            _ => position += 1,
        }
    }
}

/// The line that holds the byte at `position`, if the log is that long. A long line is truncated to
/// the text around that byte.
pub fn line_holding(log: &Path, position: u64) -> Result<Option<Line>, Error> {
    let (mut number, mut text, mut visible) = (1, Vec::new(), VisibleText::default());
    let (mut is_reached, mut ellipses) = (false, ["", ""]);
    for (at, byte) in (0..).zip(bytes(log)?) {
        let byte = byte?;
        is_reached = at >= position;
        match byte {
            _ if !visible.shows(byte) => {}
            b'\n' if is_reached => break,
            b'\n' => (number, text, ellipses) = (number + 1, Vec::new(), ["", ""]),
            _ if text.len() < MAX_LINE_BYTES => text.push(byte),
            _ if at > position => {
                ellipses[1] = "…";
                break;
            }
            _ => {
                text.drain(..MAX_LINE_BYTES / 2);
                text.push(byte);
                ellipses[0] = "…";
            }
        }
    }
    let [before, after] = ellipses;
    let text = format!("{before}{}{after}", printable(&String::from_utf8_lossy(&text)));
    Ok(is_reached.then_some(Line { number, text }))
}

fn bytes(log: &Path) -> Result<impl Iterator<Item = Result<u8, Error>>, Error> {
    let file = File::open(log).map_err(Error::reading(log))?;
    Ok(BufReader::new(file).bytes().map(|byte| byte.map_err(Error::reading(log))))
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn log(text: &str) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        file
    }

    #[test]
    fn logs_differ_at_their_first_unequal_byte_or_where_one_ends() {
        let difference = |a, b| first_difference([log(a).path(), log(b).path()]).unwrap();
        assert_eq!(difference("a\nbc", "a\nbd"), Some(3));
        assert_eq!(difference("a\n", "a\nb"), Some(2));
        assert_eq!(difference("a\n", "a\n"), None);
    }

    #[test]
    fn a_line_includes_its_end_and_stays_text() {
        let log = log("ab\r\n\x1b[1mc\u{202e}\nd");
        let line = |at| line_holding(log.path(), at).unwrap().map(|it| (it.number, it.text));
        assert_eq!([line(0), line(3)], [Some((1, "ab".into())), Some((1, "ab".into()))]);
        assert_eq!(line(4), Some((2, r"c\u{202e}".into())));
        assert_eq!([line(13), line(14)], [Some((3, "d".into())), None]);
    }

    #[test]
    fn a_long_line_is_truncated_around_the_byte() {
        let log = log(&format!("{0}!{0}", ".".repeat(5000)));
        let text = line_holding(log.path(), 5000).unwrap().unwrap().text;
        assert!(text.starts_with('…') && text.contains('!') && text.ends_with('…'), "{text}");
        assert_eq!(text.chars().count(), MAX_LINE_BYTES + 2);
    }
}
