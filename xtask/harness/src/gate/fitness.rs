//! The one test of whether measurements are fit to be judged. It comes before any figure.

use qperf_analyzer::internal::compare::{Change, Conditions, Flaw, Key, Measurement, WORKLOAD};
use qperf_analyzer::internal::run::{GuestEnd, Trigger, masked_setup};

use super::finding::Finding;
use super::judge::MAX_SHIFT_PERCENT;

/// What is wrong with any run of either side, and how the sides differ.
pub fn fitness(base: Option<&Measurement>, new: &Measurement) -> Vec<Finding> {
    let Some(base) = base else { return of_side(new, None) };
    let mut findings = Vec::from_iter(of_side(base, None).into_iter().map(Finding::of_base));
    match (base.conditions(), new.conditions()) {
        (Some(old), Some(now)) => findings.extend(differences(old, now)),
        (None, Some(now)) if base.method().is_some() => findings.extend(inferred_cuts(base, now)),
        _ => {}
    }
    // A base that failed, or that did another job, does not show what is usual.
    let is_model = !findings.iter().any(Finding::rules_out_base);
    findings.extend(of_side(new, base.conditions().filter(|_| is_model)));
    if base.events[0].main_phase() != new.events[0].main_phase() && findings.is_empty() {
        let values = [base, new].map(|side| side.events[0].main_phase().into());
        findings.push(Finding::Unlike { what: "the main phase", values });
    }
    findings
}

/// A workload that shrank may have given up, which a shell with no exit status shows only as a
/// complaint, or may have left its work until after its stop.
pub fn false_gain(base: &Measurement, new: &Measurement) -> Option<Finding> {
    let change = |key: &Key| {
        Some(Change::between(base.figure(key)?, new.figure(key)?)).filter(|it| it.is_significant())
    };
    let total = new.events[0].main_key();
    let fall = change(&total).filter(|it| it.delta() < 0)?;
    let [old, now] = [base, new].map(|side| side.conditions()?.complaint.clone());
    let words = |line: &String| line.replace(|it: char| it.is_ascii_digit(), "");
    if now.is_some() && old.as_ref().map(words) != now.as_ref().map(words) {
        return now.map(Finding::GaveUp);
    }
    let parts = base.parts(&total).into_iter().filter_map(|key| Some((change(&key)?.delta(), key)));
    let (lost, key) = parts.min_by_key(|it| it.0)?;
    let later = key.in_phase("post");
    let is_large = fall.percent() <= Some(-MAX_SHIFT_PERCENT);
    (is_large && change(&later)?.delta() >= -lost).then_some(Finding::Deferred(later))
}

/// Each run must end well by itself, and go as is `usual`. Without that, the first run shows what is.
fn of_side(side: &Measurement, usual: Option<&Conditions>) -> Vec<Finding> {
    let is_deterministic = side.method().is_some_and(|method| method.deterministic);
    let per_run = side.runs.iter().enumerate().map(|(schedule, run)| {
        let is_fatal = |it: &&Flaw| {
            matches!(it, Flaw::CutShort(_) | Flaw::Incomplete | Flaw::DoubledMetric(_))
        };
        let flaws = run.flaws.iter().filter(is_fatal).cloned().map(Finding::Flawed);
        let pair = usual.or(side.conditions()).zip(run.conditions.as_ref());
        let failure = pair.and_then(|(usual, now)| failure(schedule, usual, now, is_deterministic));
        Vec::from_iter(flaws.chain(failure))
    });
    per_run.into_iter().find(|findings| !findings.is_empty()).unwrap_or_default()
}

fn failure(
    schedule: usize,
    usual: &Conditions,
    now: &Conditions,
    is_deterministic: bool,
) -> Option<Finding> {
    if let Some((edge, cut, _)) = cuts(usual, now).into_iter().find(|it| is_missed(it.1, it.2)) {
        return Some(Finding::CutMissed { edge, usual: cut.clone(), end: now.end });
    }
    // A guest may reset itself as a part of its boot, but not as the end of its workload.
    if now.rebooted && (!usual.rebooted || now.start.is_some() && now.stop.is_none()) {
        return Some(Finding::Rebooted { schedule });
    }
    let usual = match now.end {
        // The run was held to the stated status when it was recorded.
        _ if now.guest_status.is_some() => return None,
        GuestEnd::Status(0) => return None,
        GuestEnd::Status(_) => None,
        GuestEnd::Reset if now.stop.is_none() => None,
        // Outside a deterministic run, a slow host is enough to keep a guest from its end.
        GuestEnd::Running if !is_deterministic => return None,
        end if end == usual.end => return None,
        _ => Some(usual.end),
    };
    Some(Finding::Ended { schedule, end: now.end, usual })
}

type Cut<'a> = &'a Option<Trigger>;

fn cuts<'a>(old: &'a Conditions, now: &'a Conditions) -> [(&'static str, Cut<'a>, Cut<'a>); 2] {
    [("start", &old.start, &now.start), ("stop", &old.stop, &now.stop)]
}

/// Hooks and the prompt cut a run only if the guest gets to them.
fn is_missed(before: Cut, after: Cut) -> bool {
    use Trigger::{Command, Hook, Prompt};
    matches!(
        (before, after),
        (Some(Hook), None | Some(Command | Prompt(_))) | (Some(Prompt(_)), None)
    )
}

fn differences(old: &Conditions, now: &Conditions) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ((_, before, after), what) in cuts(old, now).into_iter().zip(["the start", "the stop"]) {
        let are_prompts =
            matches!((before, after), (Some(Trigger::Prompt(_)), Some(Trigger::Prompt(_))));
        if before != after && !are_prompts && !is_missed(before, after) {
            let values =
                [before, after].map(|cut| cut.iter().map(|it| format!("the {it}")).collect());
            findings.push(Finding::Unlike { what, values });
        }
    }
    let quoted = |text: &String| format!("{text:?}");
    let values =
        |of: &dyn Fn(&Conditions) -> String| Some([old, now].map(of)).filter(|[a, b]| a != b);
    let setup =
        |it: &Conditions| Vec::from_iter(it.setup.iter().map(|it| masked_setup(it))).join(", ");
    let compared = [
        ("the typed command", values(&|it| it.command.iter().map(quoted).collect())),
        ("the setup", values(&setup)),
        ("--only", values(&|it| it.only.clone().unwrap_or_default())),
        ("the filters", values(&|it| it.filters.join(" "))),
        ("the number of vCPUs", values(&|it| it.vcpus.to_string())),
    ];
    findings.extend(
        compared.into_iter().filter_map(|(what, it)| Some(Finding::Unlike { what, values: it? })),
    );
    let machine = values(&|it| it.machine.clone());
    findings.extend(machine.map(|values| Finding::Differs { what: "QEMU's machine", values }));
    findings
}

/// In a base without conditions, cost before or after the workload shows that it was cut there.
fn inferred_cuts(base: &Measurement, now: &Conditions) -> Vec<Finding> {
    let has_cost = |phase| {
        base.events[0].main_phase() == WORKLOAD
            && base
                .events
                .iter()
                .any(|it| it.phases.get(phase).is_some_and(|it| it.total.mean() > 0))
    };
    let edges = [("start", "boot", &now.start), ("stop", "post", &now.stop)].into_iter();
    let missed = edges.filter(|&(_, phase, cut)| cut.is_none() && has_cost(phase));
    let missed = missed.map(|(edge, ..)| Finding::CutMissed { edge, usual: None, end: now.end });
    missed.chain([Finding::NoConditions]).collect()
}
