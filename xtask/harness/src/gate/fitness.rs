//! Tests whether measurements are fit to be judged: each run got through its workload and ended
//! well, and both *sides*, the base and the change, were measured with the same settings.

use qperf_analyzer::internal::compare::{Conditions, Flaw, Measurement, WORKLOAD};
use qperf_analyzer::internal::run::{GuestEnd, Trigger, masked_setup};

use super::doubts::MAX_SHIFT_PERCENT;
use super::finding::Finding;
use super::sides::Sides;

/// What is wrong with any run of either side, and how the sides differ.
pub fn fitness(base: Option<&Measurement>, new: &Measurement) -> Vec<Finding> {
    let Some(base) = base else { return first_bad_run(new, None) };
    let mut findings = Vec::from_iter(first_bad_run(base, None).into_iter().map(Finding::of_base));
    match (base.conditions(), new.conditions()) {
        (Some(before), Some(after)) => findings.extend(differences(before, after)),
        (None, Some(new)) if base.method().is_some() => findings.extend(of_version_1(base, new)),
        _ => {}
    }
    findings.extend(other_units(base, new));
    // A base that failed, or that did another job, does not show how a run should go.
    let usual = if findings.iter().any(Finding::rules_out_base) { None } else { base.conditions() };
    findings.extend(first_bad_run(new, usual));
    let values = [base, new].map(|side| side.events[0].main_phase().to_owned());
    if findings.is_empty() && values[0] != values[1] {
        findings.push(Finding::Unlike { what: "the main phase", values });
    }
    findings
}

/// Finds signs that a workload shrank without getting faster. A new error message on the console
/// suggests that it gave up. Equal growth in the post phase suggests that its work was only deferred.
pub fn false_gain(sides: &Sides) -> Option<Finding> {
    let total = sides.new.events[0].main_key();
    let fall = sides.change(&total).filter(|it| it.is_significant() && it.delta() < 0)?;
    let [base, new] = [sides.base, sides.new].map(|side| side.conditions()?.error_line.clone());
    let without_digits = |line: &String| line.replace(|it: char| it.is_ascii_digit(), "");
    if new.is_some() && base.as_ref().map(without_digits) != new.as_ref().map(without_digits) {
        return new.map(Finding::GaveUp);
    }
    let (function, loss) =
        sides.changed_parts(&total).into_iter().min_by_key(|(_, it)| it.delta())?;
    let in_post = function.in_phase("post");
    let growth = sides.change(&in_post).filter(|it| it.is_significant())?;
    let is_large = fall.percent()? <= -MAX_SHIFT_PERCENT && loss.delta() < 0;
    let is_deferred = is_large && growth.delta() >= -loss.delta();
    is_deferred.then(|| Finding::Deferred(sides.new.name_of(&in_post)))
}

/// The first benchmark whose cost is divided by another unit than it was.
fn other_units(base: &Measurement, new: &Measurement) -> Option<Finding> {
    base.events[0].phases.iter().find_map(|(phase, before)| {
        let units = [before, new.events[0].phases.get(phase)?]
            .map(|it| it.units.as_ref().map(|it| it.singular()));
        let [Some(before), Some(after)] = units else { return None };
        let values = [before, after].map(|unit| format!("{unit:?} in {phase}"));
        (before != after).then_some(Finding::Unlike { what: "the unit", values })
    })
}

/// What is wrong with the first run that failed. Every run must start, stop and end as the `usual`
/// conditions say, or without those, as the side's own first run did.
fn first_bad_run(side: &Measurement, usual: Option<&Conditions>) -> Vec<Finding> {
    let is_deterministic = side.method().is_some_and(|method| method.deterministic);
    let is_fatal = |it: &&Flaw| {
        matches!(
            it,
            Flaw::Truncated(_)
                | Flaw::Incomplete
                | Flaw::DoubledMetric(_)
                | Flaw::SometimesRuns(_)
                | Flaw::Leftover(_)
                | Flaw::UnknownHeap(_)
        )
    };
    let mut per_run = side.runs.iter().enumerate().map(|(schedule, run)| {
        let flaws = run.flaws.iter().filter(is_fatal).cloned().map(Finding::Flawed);
        let pair = usual.or(side.conditions()).zip(run.conditions.as_ref());
        let failure = pair.and_then(|(usual, new)| failure(schedule, usual, new, is_deterministic));
        Vec::from_iter(flaws.chain(failure))
    });
    per_run.find(|findings| !findings.is_empty()).unwrap_or_default()
}

/// Why a run failed, if it missed a boundary of its workload, rebooted or ended badly.
fn failure(
    schedule: usize,
    usual: &Conditions,
    new: &Conditions,
    is_deterministic: bool,
) -> Option<Finding> {
    let edges = [("start", &usual.start, &new.start), ("stop", &usual.stop, &new.stop)];
    for (edge, before, after) in edges {
        if is_missed(before, after) {
            return Some(Finding::BoundaryMissed { edge, usual: before.clone()?, end: new.end });
        }
    }
    // A guest may reset itself as a part of its boot, but not as the end of its workload.
    if new.rebooted && (!usual.rebooted || new.start.is_some() && new.stop.is_none()) {
        return Some(Finding::Rebooted { schedule });
    }
    // A marker or a hook can stop the workload before its command crashes or hangs.
    let is_stuck = new.end == GuestEnd::Running && !new.prompt_returned;
    if is_deterministic && usual.prompt_returned && is_stuck {
        return Some(Finding::PromptMissed { schedule });
    }
    let usual = match new.end {
        // The recorder has already compared the guest's status with `guest-status`.
        _ if new.guest_status.is_some() => return None,
        GuestEnd::Status(0) => return None,
        GuestEnd::Status(_) => None,
        GuestEnd::Reset if new.stop.is_none() => None,
        // Outside a deterministic run, a slow host is enough to make a guest time out.
        GuestEnd::Running if !is_deterministic => return None,
        end if end == usual.end => return None,
        _ => Some(usual.end),
    };
    Some(Finding::Ended { schedule, end: new.end, usual })
}

/// Whether a run never reached the hook (a call in the guest's code) or the shell prompt that usually
/// bounds its workload. No setting chooses those, so the guest failed to get that far.
fn is_missed(before: &Option<Trigger>, after: &Option<Trigger>) -> bool {
    use Trigger::{Command, Hook, Prompt};
    matches!(
        (before, after),
        (Some(Hook), None | Some(Command | Prompt(_))) | (Some(Prompt(_)), None)
    )
}

fn differences(base: &Conditions, new: &Conditions) -> Vec<Finding> {
    let mut findings = Vec::new();
    let edges = [("the start", &base.start, &new.start), ("the stop", &base.stop, &new.stop)];
    for (what, before, after) in edges {
        // A change may alter the text of the prompt.
        let are_prompts = [before, after].iter().all(|it| matches!(it, Some(Trigger::Prompt(_))));
        if before != after && !are_prompts && !is_missed(before, after) {
            let values =
                [before, after].map(|it| it.iter().map(|it| format!("the {it}")).collect());
            findings.push(Finding::Unlike { what, values });
        }
    }
    for ((what, before), (_, after)) in job_settings(base).into_iter().zip(job_settings(new)) {
        if before != after {
            findings.push(Finding::Unlike { what, values: [before, after] });
        }
    }
    for (name, before) in &base.workloads {
        let values = new
            .workloads
            .get(name)
            .filter(|&after| after != before)
            .map(|after| [before, after].map(|it| format!("{it:?}")));
        findings.extend(values.map(|values| Finding::Unlike { what: "a typed command", values }));
    }
    if base.machine != new.machine {
        findings.push(Finding::MachineChanged([base.machine.clone(), new.machine.clone()]));
    }
    findings
}

/// The settings that must be equal on both sides, each with its name.
fn job_settings(run: &Conditions) -> [(&'static str, String); 6] {
    [
        ("--stop-count", run.stop_count.iter().map(u64::to_string).collect()),
        ("the typed command", run.command.iter().map(|text| format!("{text:?}")).collect()),
        ("the setup", Vec::from_iter(run.setup.iter().map(|it| masked_setup(it))).join(", ")),
        ("--only", run.only.clone().unwrap_or_default()),
        ("the filters", run.filters.join(" ")),
        ("the number of vCPUs", run.vcpus.to_string()),
    ]
}

/// A version 1 baseline has no conditions. Cost before or after its workload still shows that the
/// workload had a start or a stop.
fn of_version_1(base: &Measurement, new: &Conditions) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (edge, phase, boundary) in [("start", "boot", &new.start), ("stop", "post", &new.stop)] {
        let mut costs = base.events.iter().filter_map(|event| event.phases.get(phase));
        let had_boundary =
            base.events[0].main_phase() == WORKLOAD && costs.any(|it| it.total.mean() > 0);
        if had_boundary && boundary.is_none() {
            findings.push(Finding::UnknownBoundaryMissed { edge, end: new.end });
        }
    }
    findings.push(Finding::NoConditions);
    findings
}
