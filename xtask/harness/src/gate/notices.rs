//! Warnings about a verdict that is right, but says less than it seems to.

use qperf_analyzer::internal::compare::{
    Comparison, FunctionChange, Presence, Snapshot, WHOLE, WORKLOAD,
};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};

use super::judgement::Judgement;
use super::likeness::odd_ending;

/// From this gain on, a stored baseline leaves room for a regression that is worth finding.
const STALE_PERCENT: f64 = 2.0;
/// From this gain on, the work is more likely gone than faster.
const SUSPECT_PERCENT: f64 = 50.0;

/// `is_stored` says that the base is a saved baseline.
pub fn gains(judgements: &[Judgement], is_stored: bool) -> Vec<String> {
    let notice = |Judgement { subject, change, growth, .. }: &Judgement| {
        let gain = -change.percent().filter(|_| change.is_significant())?;
        let is_stale = is_stored && gain >= STALE_PERCENT && -change.delta() as f64 > (*growth)?;
        let parts = [
            (
                is_stale,
                "the baseline is stale, and would let that much grow back unseen; save it again",
            ),
            (
                gain >= SUSPECT_PERCENT,
                "make sure that the guest still does its work, and hold it to that with `min` or `shrink`",
            ),
        ];
        let parts = Vec::from_iter(parts.into_iter().filter(|it| it.0).map(|it| it.1));
        (!parts.is_empty())
            .then(|| format!("{subject} fell by {gain:.1}%: {}", parts.join(", but first ")))
    };
    let mut notices = Vec::from_iter(judgements.iter().filter_map(notice));
    notices.dedup();
    notices
}

/// Work that grows inside a wait of fixed length leaves the total as it was.
pub(super) fn growth_inside_wait(judgement: &Judgement, comparison: &Comparison) -> Option<String> {
    let Judgement { subject, change, growth, place, is_broken: false, .. } = judgement else {
        return None;
    };
    let (allowed, place) = ((*growth)?, place.as_ref().filter(|it| it.function.is_none())?);
    let functions = &place.phase_in(comparison)?.functions;
    let moved = || functions.iter().filter(|function| function.own.is_significant());
    let delta = |function: &&FunctionChange| function.own.delta();
    let grown = moved().max_by_key(delta).filter(|it| it.own.grew_by_more_than(allowed))?;
    let shrunk = moved().min_by_key(delta).filter(|it| it.presence == Presence::Both)?;
    let is_steady = change.delta().abs() as f64 <= allowed.max(change.error as f64);
    (is_steady && shrunk.own.delta() < 0).then(|| {
        format!(
            "{subject} kept its total, but {} moved by {} and {} by {}; if the latter only waits, \
             set ignore = [{:?}], and the limit will see the work",
            grown.name,
            grown.own.describe(),
            shrunk.name,
            shrunk.own.describe(),
            shrunk.name
        )
    })
}

/// A run that qperf ended has a tail of qperf's choosing.
pub(super) fn timed_tail(judgement: &Judgement, new: &Snapshot) -> Option<String> {
    let (phase, conditions) = (&judgement.place.as_ref()?.phase, new.conditions.as_ref()?);
    let is_deterministic = new.events[0].method.as_ref()?.deterministic;
    let has_tail = phase == "post" || phase == WHOLE && new.events[0].main_phase() == WORKLOAD;
    let cause = match (conditions.end, is_deterministic) {
        _ if !has_tail => return None,
        (GuestEnd::Running, _) => "lasts until post-timeout ends the guest",
        (_, false) => "does not repeat without deterministic",
        _ => return None,
    };
    Some(format!(
        "the limit on {} covers the time after the workload, which {cause}; limit boot and workload instead",
        judgement.subject
    ))
}

/// `schedules` is the greater of the two sides' counts.
pub fn unmeasured_error(run: &Snapshot, schedules: u32) -> Option<String> {
    let (method, conditions) = (run.events[0].method.as_ref()?, run.conditions.as_ref()?);
    (method.deterministic && schedules == 1 && conditions.vcpus > 1).then(|| {
        "the run has several vCPUs and one schedule, so its error is not measured: unrelated code can \
         shift their turns, and with those the figures; set schedules = 10"
            .into()
    })
}

/// A shifted timer moves many functions a little, where a change of code mostly moves a few. Such a
/// shift can break a limit, and can as well hide what should have.
pub fn diffuse_change(judgement: &Judgement, comparison: &Comparison) -> Option<String> {
    let Judgement { subject, growth, place, .. } = judgement;
    let (allowed, place) = ((*growth)?, place.as_ref().filter(|it| it.function.is_none())?);
    let functions = &place.phase_in(comparison)?.functions;
    let moved = functions.iter().filter(|function| function.own.is_significant());
    let moves = Vec::from_iter(moved.map(|function| function.own.delta().abs()));
    let (largest, all) = (moves.iter().max()?, moves.iter().sum::<i128>());
    (comparison.schedules == [1, 1] && all as f64 > allowed && 2 * largest < all).then(|| {
        format!(
            "many functions moved in {subject}, and with one schedule its error is not measured: \
             shifted timer ticks may have decided the verdict; set schedules = 10"
        )
    })
}

/// What a run that is saved as a baseline will let through.
pub fn saved_notices(run: &Snapshot) -> Vec<String> {
    let is_open =
        run.conditions.iter().any(|it| it.start == Some(Trigger::Hook) && it.stop.is_none());
    let open = is_open.then(|| {
        "the stop hook was not reached, so a guest that gives up early will pass for a fast one"
            .into()
    });
    let error = unmeasured_error(run, run.schedules()).or(run.unshifted_warning());
    run.cautions.iter().cloned().chain(error).chain(odd_ending(run).or(open)).collect()
}
