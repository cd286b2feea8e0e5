//! Splits `console.log` into lines. Each sample records the log's length at its time, so a line's end
//! offset tells which samples came after the line.

use std::collections::VecDeque;
use std::io::{self, BufRead};

use qperf_format::console::VisibleText;

use crate::support::{grouped, printable};

/// A long log keeps this many lines from each end, and a placeholder line for the middle.
const LINES_AT_EACH_END: usize = 10_000;
const MAX_LINE_BYTES: usize = 240;

#[derive(Debug, PartialEq)]
pub struct ConsoleLine {
    /// The line's number in `console.log`, from 1, or zero for a placeholder.
    pub number: u64,
    pub text: String,
    end: u64,
}

/// The console's lines. The first is always the placeholder `[reset]`, for the time before any output.
pub struct Console(pub Vec<ConsoleLine>);

impl Default for Console {
    fn default() -> Self {
        Self(vec![ConsoleLine { number: 0, text: "[reset]".into(), end: 0 }])
    }
}

impl Console {
    pub fn read(log: impl BufRead) -> io::Result<Self> {
        let Self(mut head) = Self::default();
        let mut tail = VecDeque::new();
        let (mut gap, mut number) = (None::<(u64, u64)>, 0);
        let skips_nothing = |_, _| false;
        each_line(log, MAX_LINE_BYTES, skips_nothing, |bytes, end| {
            number += 1;
            let line = ConsoleLine { number, text: shown(bytes), end };
            if head.len() <= LINES_AT_EACH_END {
                return head.push(line);
            }
            tail.push_back(line);
            if tail.len() > LINES_AT_EACH_END
                && let Some(left_out) = tail.pop_front()
            {
                gap.get_or_insert((0, left_out.end)).0 += 1;
            }
        })?;
        head.extend(gap.map(|(count, end)| {
            let text = format!("[{} more lines, which are in console.log]", grouped(count));
            ConsoleLine { number: 0, text, end }
        }));
        head.extend(tail);
        Ok(Self(head))
    }

    /// The index of the last line that was complete when the console had this length.
    pub fn line_at(&self, position: u64) -> u32 {
        self.0.partition_point(|line| line.end <= position) as u32 - 1
    }
}

fn shown(line: &[u8]) -> String {
    let ellipsis = if line.len() > MAX_LINE_BYTES { "…" } else { "" };
    let text = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]);
    format!("{}{ellipsis}", printable(&text.replace('\t', "    ")))
}

/// Calls `take` with each line's visible bytes and its end offset. A line over `max_bytes` is
/// truncated to `max_bytes + 1`. A byte is dropped if `skips(byte, offset after the byte)` is true.
pub(super) fn each_line(
    log: impl BufRead,
    max_bytes: usize,
    mut skips: impl FnMut(u8, u64) -> bool,
    mut take: impl FnMut(&[u8], u64),
) -> io::Result<()> {
    let (mut visible, mut line, mut end) = (VisibleText::default(), Vec::new(), 0);
    for byte in log.bytes() {
        end += 1;
        match byte? {
            byte if !visible.shows(byte) || skips(byte, end) => {}
            b'\n' => take(&std::mem::take(&mut line), end),
            byte if line.len() <= max_bytes => line.push(byte),
            _ => {}
        }
    }
    if !line.is_empty() {
        take(&line, end);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_covers_the_time_from_its_end_to_the_next_ones() {
        let console = Console::read(&b"ab\r\n\x1b[1mc\xff\nd"[..]).unwrap();
        let texts: Vec<_> = console.0.iter().map(|line| line.text.as_str()).collect();
        assert_eq!(texts, ["[reset]", "ab", "c\u{fffd}", "d"]);
        assert_eq!([0, 3, 4, 10, 11, 12].map(|at| console.line_at(at)), [0, 0, 1, 1, 2, 3]);
    }

    #[test]
    fn a_flood_keeps_both_ends_and_one_line_for_the_middle() {
        let log = "x\n".repeat(50_000) + &"y".repeat(1 << 20);
        let console = Console::read(log.as_bytes()).unwrap();
        let middle = &console.0[console.line_at(50_000) as usize];
        assert_eq!(middle.text, "[30,001 more lines, which are in console.log]");
        let last = console.0.last().unwrap();
        assert_eq!((last.number, last.text.chars().count()), (50_001, MAX_LINE_BYTES + 1));
        assert_eq!(console.0.len(), 2 * LINES_AT_EACH_END + 2);
    }
}
