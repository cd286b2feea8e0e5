//! Collects the guest's own figures from console lines such as `QPERF_METRIC blk reads=2111 kicks=2899`.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use super::console::each_line;
use crate::suite::Suite;
use crate::support::printable;
use crate::window::{Echoes, WindowSpec};

const KEYWORD: &str = "QPERF_METRIC ";
const MAX_LINE_BYTES: usize = 4096;
const MAX_METRICS: usize = 1024;

#[derive(Default)]
pub struct Metrics {
    pub values: BTreeMap<String, u64>,
    /// By name and by the index of a benchmark's run, the last value that was printed during that run.
    pub of_runs: BTreeMap<String, BTreeMap<usize, u64>>,
    /// The first word on a metric line that could not be used.
    pub rejected: Option<String>,
    /// The first name that was both printed and passed to the guest's `qperf_count` hook.
    pub doubled: Option<String>,
}

impl Metrics {
    /// Reads the metric lines. The echo of typed commands is skipped, since it may contain such a line.
    pub fn read(log: impl BufRead, window: &WindowSpec, suite: &Suite) -> io::Result<Self> {
        let (mut metrics, mut echoes) = (Self::default(), Echoes::default());
        let is_echo = |byte, length| echoes.is_echo(window, byte, length);
        each_line(log, MAX_LINE_BYTES, is_echo, |line, end| {
            metrics.add_line(line, suite.run_printing(end))
        })?;
        Ok(metrics)
    }

    /// Adds the totals of the counter hook.
    pub fn add_counters(&mut self, counters: BTreeMap<String, u64>) {
        self.doubled = counters.keys().find(|name| self.values.contains_key(*name)).cloned();
        self.values = counters.into_iter().chain(std::mem::take(&mut self.values)).collect();
    }

    fn add_line(&mut self, line: &[u8], run: Option<usize>) {
        // A line that is too long may have been truncated in the middle of a number.
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let Some((_, rest)) = line.split_once(KEYWORD) else { return };
        let mut words = rest.split_whitespace().peekable();
        let group = words.next_if(|word| !word.contains('='));
        let prefix = group.map_or(String::new(), |group| format!("{group}."));
        for word in words {
            match parse_metric(&prefix, word) {
                Some((name, value))
                    if self.values.len() < MAX_METRICS || self.values.contains_key(&name) =>
                {
                    run.map(|run| self.of_runs.entry(name.clone()).or_default().insert(run, value));
                    self.values.insert(name, value);
                }
                _ => _ = self.rejected.get_or_insert_with(|| word.chars().take(60).collect()),
            }
        }
    }
}

/// Parses `NAME=VALUE`. The value must fit into a baseline, which stores signed 64-bit numbers.
fn parse_metric(prefix: &str, word: &str) -> Option<(String, u64)> {
    let (name, value) = word.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let value = u64::try_from(value.parse::<i64>().ok()?).ok()?;
    Some((printable(&format!("{prefix}{name}")).into(), value))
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
        let metrics = Metrics::read(log.as_bytes(), &window, &Suite::default()).unwrap();
        let values =
            [("a.x", 3), ("a.y", 2), ("n", 5)].map(|(name, value)| (name.to_owned(), value));
        assert_eq!((metrics.values, metrics.rejected), (values.into(), Some("z=0.5".into())));
    }
}
