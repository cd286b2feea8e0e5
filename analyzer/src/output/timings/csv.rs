//! `calls.csv` and `locks.csv`. A run that timed none of their kind has no such file.

use crate::output::hotspots::{as_text, table};
use crate::query::{CALL_FIGURES, LOCK_FIGURES, Profile};

pub fn calls(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.traced.first()?;
    let timings = profile.all_timings();
    let rows = timings.iter().flat_map(|timings| {
        let calls =
            timings.calls.iter().filter(|it| it.row.instructions.count + it.row.unfinished > 0);
        calls.map(|it| {
            (timings.selection.name(), as_text(it.function.clone()), &it.key, it.figures())
        })
    });
    Some(table(&[&["phase", "function", "key"][..], &CALL_FIGURES].concat(), rows))
}

pub fn locks(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.locks.first()?;
    let timings = profile.all_timings();
    let rows = timings.iter().flat_map(|timings| {
        let locks = timings
            .locks
            .iter()
            .filter(|it| it.wait.instructions.count + it.hold.instructions.count > 0);
        locks.map(|it| (timings.selection.name(), as_text(it.name.clone()), it.figures()))
    });
    Some(table(&[&["phase", "lock"][..], &LOCK_FIGURES].concat(), rows))
}
