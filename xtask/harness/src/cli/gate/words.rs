//! Puts the gate's findings and judgements into words. Each that bars a pass names its cure.

use qperf_analyzer::internal::compare::{Flaw, Key};
use qperf_analyzer::internal::run::GuestEnd;
use qperf_analyzer::internal::text::{grouped, printable};

use crate::gate::{Finding, Judgement, Ruling, Variation};

/// What the words of one case depend on.
#[derive(Default)]
pub struct Words {
    pub first_event: String,
    /// The functions that carry the spread between schedules.
    pub carriers: Vec<String>,
    /// How to accept the case, where that can be done.
    pub accept: Option<String>,
}

impl Words {
    pub fn name(&self, key: &Key) -> String {
        printable(&key.name(&self.first_event)).into()
    }

    /// Adds how to accept a finding, if a maintainer can.
    pub fn finding(&self, finding: &Finding) -> String {
        self.fact(finding) + &self.or_accept(finding.can_be_accepted())
    }

    pub fn judgement(&self, judgement: &Judgement) -> String {
        let Judgement { held, change, is_new, ruling, .. } = judgement;
        let limit = &held.limit;
        let bounds = [
            limit.relative.map(|percent| format!("+{percent}%")),
            limit.absolute.map(|amount| format!("+{}", grouped(amount))),
            limit.max.map(|max| format!("{} in all", grouped(max))),
            limit.shrink.map(|percent| format!("-{percent}%")),
            limit.min.map(|min| format!("at least {}", grouped(min))),
        ];
        let bounds = Vec::from_iter(bounds.into_iter().flatten()).join(" and ");
        let limit =
            format!("the {}limit is {bounds}", if held.is_dropped { "base's " } else { "" });
        let moved = if *is_new { "and new".into() } else { change.describe_with_doubt() };
        let figure = format!("{} is {}, {moved}", self.name(&held.key), grouped(change.new));
        let function = |key: &Key| match key {
            Key::Function { name, .. } => name.clone(),
            _ => self.name(key),
        };
        let ignore = |key: &Key| match judgement.part_holds_work {
            true => "move that code to a function of its own, and put that in `ignore`".into(),
            false => format!("set ignore = [{:?}]", function(key)),
        };
        match ruling {
            Ruling::Holds | Ruling::Broken => format!("{figure}; {limit}"),
            Ruling::BrokenByParts(growth) => format!(
                "{figure}, but its functions grew by {} beyond their own errors; {limit}",
                grouped(*growth)
            ),
            Ruling::TooCoarse => {
                let cure = match &self.carriers[..] {
                    _ if change.schedule_error <= change.error / 2 => {
                        "count it with exact = true, between hooks or functions and with no task or cpu, or else \
                         use a shorter period, a longer workload or a wider limit".into()
                    }
                    [] => "set more schedules: four times as many halve the error".into(),
                    carriers => format!("if these functions only wait, set ignore = {carriers:?}"),
                };
                let error = grouped(change.error);
                format!(
                    "{figure}; {limit}, which is finer than the measurement: that can be off by {error}; {cure}"
                )
            }
            Ruling::FellByHalf => format!(
                "{figure}: a fall of over half is more often work that was skipped than a gain; make sure \
                 that the guest still does its work"
            ),
            Ruling::Masked(key, fall) => format!(
                "{figure}, but only as {} moved by {} while others grew; if it only waits, {}, \
                 and the limit will see the work",
                printable(&function(key)),
                fall.describe(),
                ignore(key)
            ),
            Ruling::Shifted(key, moved) => format!(
                "{figure}; {limit}, and {} decides that with {}, though it was not edited; if it only follows \
                 the timer or prints, {}",
                printable(&function(key)),
                moved.describe(),
                ignore(key)
            ),
        }
    }

    pub fn or_accept(&self, is_possible: bool) -> String {
        let accept = self.accept.as_ref().filter(|_| is_possible);
        accept.map(|how| format!("\n  to let this through, {how}")).unwrap_or_default()
    }

    pub fn fact(&self, finding: &Finding) -> String {
        let under = |schedule: &usize| match schedule {
            0 => String::new(),
            _ => format!("under schedule {schedule}, "),
        };
        let changed = |what: &str, values: &[String; 2]| {
            let [before, after] =
                values.each_ref().map(|it| printable(if it.is_empty() { "none" } else { it }));
            format!("{what} changed from {before} to {after}")
        };
        match finding {
            Finding::Failed(error) => error.to_string(),
            Finding::Ended { schedule, end, usual } => {
                let usual = String::from_iter(usual.map(|usual| format!(", where it usually {usual}")));
                let cure = match end {
                    GuestEnd::Status(status) => format!("; if that means success, set guest-status = {status}"),
                    GuestEnd::Running => "; if it only takes longer, raise post-timeout".into(),
                    GuestEnd::Reset if usual.is_empty() => "; if that is how it ends, give the workload a stop".into(),
                    GuestEnd::Reset => String::new(),
                };
                format!("{}the guest {end}{usual}{cure}", under(schedule))
            }
            Finding::Rebooted { schedule } => format!("{}the guest reset itself and booted again", under(schedule)),
            Finding::CutMissed { edge, usual: Some(cut), end } => {
                format!("the workload's {edge} was the {cut}, and the guest {end} without reaching the {cut}")
            }
            Finding::CutMissed { edge, usual: None, end } => {
                format!("the base's workload had a {edge}, and this guest {end} without reaching one")
            }
            Finding::Flawed(flaw) => match flaw {
                Flaw::CutShort(reason) => format!("the run is not whole: {reason}; the guest must reach the workload's stop or power off"),
                Flaw::Incomplete => "the run is not whole, as its recording is incomplete; record it again".into(),
                Flaw::DoubledMetric(name) => format!("{name:?} is both a counter and a QPERF_METRIC figure; rename one of the two"),
                Flaw::Mistimed(reason) => reason.clone(),
                Flaw::Restarted => "the workload started again after its stop".into(),
                Flaw::OnlyPrints => "the workload does little but print".into(),
                Flaw::MayNotRepeat => "something in the run follows the host".into(),
            },
            Finding::GaveUp(line) => format!(
                "the workload shrank and now prints {:?}, so it may have given up; make sure that the guest still \
                 does its work",
                printable(line)
            ),
            Finding::Deferred(key) => format!(
                "the workload shrank, but {} grew by as much; let the workload wait for that work",
                self.name(key)
            ),
            Finding::Unlike { what, values } => format!(
                "the sides were not measured alike: {}; undo that, or save the baseline again if there is one",
                changed(what, values)
            ),
            Finding::Differs { what, values } => changed(what, values) + ", which counts as a part of the change",
            Finding::Missing { key, near } => {
                let what = match key {
                    Key::Metric(name) => format!("the run has no metric {name:?}; have the guest print or count it"),
                    Key::Total { phase, .. } => format!("the run has no {phase} phase; give the case markers or hooks"),
                    Key::Function { name, phase, .. } => format!("no one function {name:?} ran in the {phase}; correct the limit"),
                    _ => format!("the run has no figure {:?}; give the case its trace, lock or event", self.name(key)),
                };
                let near = (!near.is_empty()).then(|| format!("\n  candidates: {}", printable(&near.join(", "))));
                what + &near.unwrap_or_default()
            }
            Finding::NotInBaseline(key) => format!(
                "the baseline lacks {}; save it again, or with `diff`, choose another --event",
                self.name(key)
            ),
            Finding::NoOwnCost(key) => format!(
                "{} has no cost of its own, as it is inlined or only calls; keep it out of line, or limit its \
                 cost = \"self\" or \"total\"",
                self.name(key)
            ),
            Finding::OpenEnded(key) => format!(
                "{} lasts until post-timeout ends the guest, so no limit can hold it; have the guest power off, \
                 or put all that matters between one start and one stop",
                self.name(key)
            ),
            Finding::OfBase(finding) => format!("the base could not be measured: {}", self.fact(finding)),
            Finding::OfDropped(finding) => format!(
                "the change drops or alters this part of the base's gate, and cannot be held to it: {}",
                self.fact(finding)
            ),
            Finding::Unmeasured(variation) => match variation {
                Variation::NotDeterministic => "without --deterministic, runs also vary by themselves, which the sampling error leaves out".into(),
                Variation::FollowsHost => "something in the run follows the host, and one run does not show how far that moves the figures".into(),
                Variation::SeveralVcpus => "with one schedule, the figures hold for one order of the vCPUs' turns".into(),
                Variation::Timing => "code that was not edited moved, and with one schedule the figures hold for one timing of the timer's ticks".into(),
            },
            Finding::NewCase(None) => "the base does not have this case".into(),
            Finding::NewCase(Some(finding)) => format!(
                "the base has no config for this case as it is now, and cannot run it ({})",
                self.fact(finding).lines().next().unwrap_or_default()
            ),
            Finding::NoConditions => "the base was stored in version 1, so its markers, typed commands and filters are taken to be today's".into(),
            Finding::LimitsChanged => "the case's limits are not the base's, and both hold for this change".into(),
            Finding::Gain(key, change) => format!(
                "{} moved by {}; save the baseline again to hold later changes to that",
                self.name(key),
                change.describe()
            ),
        }
    }
}
