//! The page's data on traced calls and locks. `page/src/types.d.ts` explains each field.

use serde::Serialize;

use crate::query::{Profile, Selection, Timings};
use crate::raw::{Distribution, Row, SlowSpan};

const MOST_ROWS: usize = 100;
const BARS: usize = 32;

#[derive(Serialize)]
pub struct Timed {
    tab: &'static str,
    label: String,
    count: u64,
    unfinished: u64,
    instructions: Spread,
    elapsed: Spread,
    slowest: Vec<SlowCall>,
}

#[derive(Serialize)]
struct Spread {
    total: u64,
    min: u64,
    max: u64,
    percentiles: Option<[u64; 2]>,
    bars: Vec<u64>,
}

#[derive(Serialize)]
struct SlowCall {
    instructions: u64,
    elapsed: u64,
    span: [u64; 2],
    line: u64,
    task: Option<String>,
    stack: Vec<String>,
}

pub fn timed(profile: &Profile) -> Vec<Timed> {
    let parts = profile.all_timings().filter(|timings| timings.selection != Selection::Whole);
    parts.chain(profile.timings(Selection::Whole)).flat_map(rows).collect()
}

fn rows(timings: &Timings) -> Vec<Timed> {
    let calls = timings
        .top_calls(MOST_ROWS)
        .filter(|it| !it.has_unseen_switches)
        .map(|it| (it.title(), &it.row));
    let busiest = timings.locks.iter().take(MOST_ROWS / 4);
    let locks =
        busiest.flat_map(|it| it.rows().map(|(what, row)| (format!("{what} {}", it.title()), row)));
    let row = |(label, row): (_, &Row)| Timed {
        tab: timings.selection.name(),
        label,
        count: row.instructions.count,
        unfinished: row.unfinished,
        instructions: Spread::of(&row.instructions),
        elapsed: Spread::of(&row.elapsed),
        slowest: row.all_slowest().map(|slow| SlowCall::of(timings, slow)).collect(),
    };
    calls.chain(locks).map(row).collect()
}

impl Spread {
    fn of(values: &Distribution) -> Self {
        let (min, max, has_buckets) = (values.min(), values.max, values.buckets().next().is_some());
        // The bars divide the range from `min` to `max` on a logarithmic scale.
        let place = |value: u64| (value as f64).ln_1p() - (min as f64).ln_1p();
        let mut bars = vec![0; if has_buckets { BARS } else { 0 }];
        for (value, count) in values.buckets() {
            let share = if min < max { place(value) / place(max) } else { 0.5 };
            bars[((share * BARS as f64) as usize).min(BARS - 1)] += count;
        }
        let percentiles = has_buckets.then(|| [50, 99].map(|percent| values.percentile(percent)));
        Self { total: values.total, min, max, percentiles, bars }
    }
}

impl SlowCall {
    fn of(timings: &Timings, slow: &SlowSpan) -> Self {
        Self {
            instructions: slow.instructions,
            elapsed: slow.elapsed_nanos,
            span: [slow.moment.micros, slow.moment.micros.saturating_add(slow.host_micros)],
            line: timings.console_line(slow),
            task: timings.task(slow),
            stack: timings.stack(slow),
        }
    }
}
