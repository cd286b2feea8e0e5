//! Writes traced calls, locks and task switches into the terminal's summary.

use crate::query::{LockUse, Profile, TracedCalls};
use crate::support::{columns, duration, grouped};

pub fn tables(profile: &Profile) -> String {
    let (main, top) = (profile.main_selection(), profile.options().top);
    let Some(timings) = profile.timings(main) else { return String::new() };
    let [traced, lock] =
        ["traced", "lock"].map(|it| format!("{it} in the {}, in instructions", main.name()));
    let calls = timings.top_calls(top).map(call_row);
    let mut text = columns(["calls", "total", "median", "p99", "max", "longest", &traced], calls);
    let locks = timings.locks.iter().take(top).map(lock_row);
    text += &if timings.has_locks_across_switches() {
        columns(["acquired", "wait", "most", "own wait", "hold", "most", "own hold", &lock], locks)
    } else {
        let of_vcpu = locks.map(|[count, wait, longest, _, hold, most, _, name]| {
            [count, wait, longest, hold, most, name]
        });
        columns(["acquired", "wait", "most", "hold", "most", &lock], of_vcpu)
    };
    if let Some(switches) = profile.task_switches(main) {
        text += &format!("\n{} task switches in the {}\n", grouped(switches), main.name());
    }
    text
}

fn call_row(calls: &TracedCalls) -> [String; 7] {
    let [count, total, _, median, p99, max, .., longest, _] = calls.figures();
    let cell = |figure: Option<u64>| figure.map_or("-".into(), grouped);
    let label = match calls.row.unfinished {
        0 => calls.title(),
        unfinished => format!("{}, {} unfinished", calls.title(), grouped(unfinished)),
    };
    let longest = longest.map_or("-".into(), duration);
    [cell(count), cell(total), cell(median), cell(p99), cell(max), longest, label]
}

fn lock_row(lock: &LockUse) -> [String; 8] {
    let [acquired, wait, longest_wait, hold, longest_hold, own_wait, _, own_hold, _] =
        lock.figures().map(|figure| figure.map_or("-".into(), grouped));
    [acquired, wait, longest_wait, own_wait, hold, longest_hold, own_hold, lock.title()]
}
