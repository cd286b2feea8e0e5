//! Warnings about traced calls, locks and switches.

use qperf_format::event::EventKind;

use crate::query::{LockUse, Profile, Selection};
use crate::raw::{MAX_KEYS, MAX_LOCKS, RowKey};
use crate::support::{grouped, printable};

/// How many unpaired acquisitions and releases merit a warning. A few locks are held at any run's end.
const NOTABLE_UNPAIRED: u64 = 16;

/// Warnings that the timed figures may be wrong.
pub fn timing_warnings(profile: &Profile) -> Vec<String> {
    let Some(spans) = &profile.raw().spans else { return Vec::new() };
    let mut warnings = Vec::from_iter(spans.lacks_vcpus.then(|| {
        "no call, lock or switch was timed, because the vCPUs shared a host thread and could not be \
         told apart; use --deterministic, or `-accel tcg,thread=multi` without -icount".into()
    }));
    warnings.extend(spans.has_unseen_switches.then(|| {
        "tasks switched where qperf could not see it, so calls have times but no instructions, and \
         switches are not counted; leave out --switch-at, or name the tasks with --task-id"
            .into()
    }));
    warnings
}

/// Warnings that some of the timed figures that the user asked for are missing.
pub fn missing_figures(profile: &Profile) -> Vec<String> {
    let spans = profile.raw().spans.as_ref().filter(|spans| !spans.lacks_vcpus);
    let Some(spans) = spans else { return Vec::new() };
    let Some(timings) = profile.timings(Selection::Whole) else { return Vec::new() };
    let (timing, mut gaps) = (&spans.timing, Vec::new());
    for calls in timings.calls.chunk_by(|a, b| a.function == b.function) {
        let name = &calls[0].function;
        let unfinished = calls.iter().map(|it| it.row.unfinished).sum::<u64>();
        if calls.iter().all(|it| it.row.instructions.count == 0) {
            gaps.push(match unfinished {
                0 => format!("no call of {name} was seen; inlined calls cannot be traced, so keep it out of line"),
                _ => format!("none of the {} call(s) of {name} returned, so it has no figures; trace what it calls", grouped(unfinished)),
            });
        }
    }
    let has_overflowed = |is_wanted: fn(&RowKey) -> bool| {
        spans.rows.all.keys().any(|it| it.key.is_none() && is_wanted(it))
    };
    gaps.extend(has_overflowed(RowKey::is_call).then(|| format!(
        "a traced function had more than {} keys, and the later ones are added up as [others]; check that :argN names a small number",
        grouped(MAX_KEYS as u64)
    )));
    gaps.extend(has_overflowed(|it| !it.is_call()).then(|| {
        let most = grouped(MAX_LOCKS as u64);
        format!("there were more than {most} locks, and the later ones are added up as [others]")
    }));
    if let Some(pair) = timing.locks.first() {
        gaps.extend(unpaired(&timings.locks, &printable(&pair.name)));
    }
    if profile.options().focus.is_some()
        && !timing.has_all_stacks
        && timing.traced.len() + timing.locks.len() > 0
    {
        gaps.push("calls and locks have no figures for the focus, as only the slowest kept their stacks; record with --focus".into());
    }
    if profile.event().kind == EventKind::OffCpu
        && profile.task_switches(Selection::Whole) == Some(0)
    {
        gaps.push("no switch of tasks was seen; if the guest has tasks that share a stack, name them with --task-id or the task_switch hook".into());
    }
    gaps
}

/// Warns if many acquisitions lack a release, or the reverse. `acquire` names the first `--lock` pair.
fn unpaired(locks: &[LockUse], acquire: &str) -> Option<String> {
    let sum = |figure: fn(&LockUse) -> u64| locks.iter().map(figure).sum::<u64>();
    let all = sum(|it| it.wait.instructions.count);
    let (unreleased, stray) = (sum(|it| it.hold.unfinished), sum(|it| it.stray_releases));
    if all == 0 {
        return Some("no lock was seen to be acquired; inlined calls cannot be traced, so keep both functions out of line".into());
    }
    let cure = match unreleased > all / 2 {
        true => &format!("check --lock, and if no argument is the lock, write {acquire}:none"),
        false => "add a --lock for each other pair that takes these locks, and inline none of them",
    };
    let [unreleased_text, all_text, stray_text] = [unreleased, all, stray].map(grouped);
    (unreleased + stray >= NOTABLE_UNPAIRED.min(all).max(2)).then(|| format!(
        "{unreleased_text} of {all_text} acquisitions had no release, and {stray_text} releases had no \
         acquisition, so some holds are missing or too long; {cure}"
    ))
}
