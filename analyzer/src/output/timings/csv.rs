//! Writes `calls.csv` for a run with `--trace`, and `locks.csv` for a run with `--lock`.

use crate::output::csv::{as_text, table};
use crate::query::{CALL_FIGURES, LOCK_FIGURES, Profile};

pub fn calls(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.traced.first()?;
    let rows = profile.all_timings().flat_map(|timings| {
        let (phase, calls) = (timings.selection.name(), timings.calls.iter());
        let called = calls.filter(|it| it.was_called());
        called.map(move |it| (phase, as_text(it.function.clone()), &it.key, it.figures()))
    });
    Some(table(&format!("phase,function,key,{}", CALL_FIGURES.join(",")), rows))
}

pub fn locks(profile: &Profile) -> Option<String> {
    profile.settings().timing.as_ref()?.locks.first()?;
    let rows = profile.all_timings().flat_map(|timings| {
        let locks = timings.locks.iter();
        let used = locks.filter(|it| it.wait.instructions.count + it.hold.instructions.count > 0);
        used.map(|it| (timings.selection.name(), as_text(it.name.clone()), it.figures()))
    });
    Some(table(&format!("phase,lock,{}", LOCK_FIGURES.join(",")), rows))
}
