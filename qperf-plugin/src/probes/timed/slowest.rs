//! Decides which spans are worth a stack walk: those that may turn out to be among the slowest of
//! their function or lock.

use std::collections::HashMap;

use qperf_format::recording::{Span, SpanKind};
use qperf_format::timing::SLOWEST_KEPT;

use crate::guest::evict_if_full;

/// The analyzer chooses phase boundaries later, at any length of the console log or count of marks,
/// and needs the slowest spans of each phase. So a ranking restarts whenever either number changes.
#[derive(Default)]
pub struct Slowest(HashMap<(SpanKind, u8, u64), Ranking>);

#[derive(Default)]
struct Ranking {
    /// The console's length and the number of marks when the ranking started.
    position: (u64, u64),
    /// The most instructions and the longest times, each in rising order.
    best: [[Option<u64>; SLOWEST_KEPT]; 2],
}

impl Slowest {
    pub fn admits(&mut self, span: &Span) -> bool {
        let position = (span.sample.moment.console, span.sample.moment.marks);
        let ranking =
            evict_if_full(&mut self.0).entry((span.kind, span.subject, span.key)).or_default();
        if position < ranking.position {
            return true;
        } else if position > ranking.position {
            *ranking = Ranking { position, ..Ranking::default() };
        }
        let mut is_admitted = false;
        for (best, value) in ranking.best.iter_mut().zip([span.instructions, span.elapsed_nanos]) {
            if Some(value) > best[0] {
                best[0] = Some(value);
                best.sort_unstable();
                is_admitted = true;
            }
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_calls_stop_getting_stacks_until_the_console_moves() {
        let mut slowest = Slowest::default();
        let mut admits = |instructions, console| {
            let mut span = Span { instructions, ..Span::default() };
            span.sample.moment.console = console;
            slowest.admits(&span)
        };
        assert_eq!((0..100).filter(|_| admits(7, 0)).count(), SLOWEST_KEPT);
        assert_eq!(
            [admits(8, 0), admits(6, 0), admits(1, 5), admits(1, 0)],
            [true, false, true, true]
        );
    }
}
