//! Figures that the guest prints, as in `QPERF_METRIC blk reads=2111 kicks=2899`.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use qperf_format::console::VisibleText;

use crate::support::printable;
use crate::window::{Echoes, WindowSpec};

const KEYWORD: &str = "QPERF_METRIC ";
const MAX_LINE_BYTES: usize = 4096;
const MAX_METRICS: usize = 1024;

#[derive(Default)]
pub struct Metrics {
    pub values: BTreeMap<String, u64>,
    /// The first thing on such a line that could not be used.
    pub rejected: Option<String>,
    /// The first name that a counter has too.
    pub doubled: Option<String>,
}

impl Metrics {
    /// The echo of the window's typed commands is left out, as it may well quote such a line.
    pub fn read(log: impl BufRead, window: &WindowSpec) -> io::Result<Self> {
        let (mut metrics, mut visible, mut line) =
            (Self::default(), VisibleText::default(), Vec::new());
        let mut echoes = Echoes::default();
        for (byte, length) in log.bytes().zip(1..) {
            match byte? {
                byte if !visible.shows(byte) || echoes.cover(window, byte, length) => {}
                b'\n' => metrics.take(&std::mem::take(&mut line)),
                byte if line.len() <= MAX_LINE_BYTES => line.push(byte),
                _ => {}
            }
        }
        metrics.take(&line);
        Ok(metrics)
    }

    /// Adds the totals of the counter hook.
    pub fn add_counters(&mut self, counters: BTreeMap<String, u64>) {
        self.doubled = counters.keys().find(|name| self.values.contains_key(*name)).cloned();
        self.values = counters.into_iter().chain(std::mem::take(&mut self.values)).collect();
    }

    fn take(&mut self, line: &[u8]) {
        // A line that is too long may have been cut in the middle of a number.
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let Some((_, rest)) = line.split_once(KEYWORD) else { return };
        let mut words = rest.split_whitespace().peekable();
        let group = words
            .next_if(|word| !word.contains('='))
            .map(|group| format!("{group}."))
            .unwrap_or_default();
        for word in words {
            let pair = word.split_once('=').filter(|(name, _)| !name.is_empty());
            // A baseline holds signed 64-bit numbers.
            let parsed = pair.and_then(|(name, value)| {
                Some((name, u64::try_from(value.parse::<i64>().ok()?).ok()?))
            });
            match parsed
                .map(|(name, value)| (printable(&format!("{group}{name}")).into_owned(), value))
            {
                Some((name, value))
                    if self.values.len() < MAX_METRICS || self.values.contains_key(&name) =>
                {
                    self.values.insert(name, value);
                }
                _ => _ = self.rejected.get_or_insert_with(|| word.chars().take(60).collect()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::window::Echo;

    #[test]
    fn the_last_value_wins_and_the_rest_is_reported() {
        let log = "# QPERF_METRIC echo=1\nQPERF_METRIC a x=1 y=2\r\n[0.1] QPERF_METRIC a x=3 z=0.5\nQPERF_METRIC n=4\nQPERF_METRIC n=5";
        let setup_echoes = vec![Echo { bytes: 2..21, repaint_starts: None }];
        let window = WindowSpec { setup_echoes, ..WindowSpec::default() };
        let metrics = Metrics::read(log.as_bytes(), &window).unwrap();
        let values =
            [("a.x", 3), ("a.y", 2), ("n", 5)].map(|(name, value)| (name.to_owned(), value));
        assert_eq!((metrics.values, metrics.rejected), (values.into(), Some("z=0.5".into())));
    }
}
