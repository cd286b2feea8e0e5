//! Compares how two runs were measured and how they went, which comes before any figure.

use qperf_analyzer::internal::compare::{Conditions, Cost, Snapshot, WORKLOAD};
use qperf_analyzer::internal::run::{GuestEnd, Trigger};
use qperf_analyzer::internal::text::printable;

use crate::error::{Error, GuestError, LimitError};
use crate::job::Limit;

const UNRECORDED: &str = "the base was stored in version 1, which does not record markers, typed \
    commands, filters, vCPUs or how the guest ended, so those are not checked; save it again";

/// Each is in words.
#[derive(Default)]
pub struct Differences {
    /// The job was another.
    unlike: Vec<String>,
    /// The guest did not get through what it did in the base.
    broken: Vec<String>,
    /// These may move the figures, but leave their meaning as it is.
    notes: Vec<String>,
}

impl Differences {
    pub fn between(base: &Snapshot, new: &Snapshot, limits: &[Limit]) -> Self {
        let mut found = Self::default();
        match (&base.conditions, &new.conditions) {
            (Some(old), Some(now)) => {
                found.compare_cuts(old, now);
                found.compare_jobs(old, now, limits);
                let is_timed_by_guest = new.events[0].method.iter().any(|it| it.deterministic);
                found.compare_ends(old, now, is_timed_by_guest);
            }
            (None, Some(now)) if base.events[0].method.is_some() => found.infer_cuts(base, now),
            _ => {}
        }
        found
    }

    /// A changed job may well explain why the guest went otherwise, so it is named first.
    pub fn verdict(&self) -> Result<(), Error> {
        match (&self.unlike[..], &self.broken[..]) {
            ([], []) => Ok(()),
            ([], broken) => Err(GuestError::Broken(broken.into()).into()),
            (unlike, _) => Err(LimitError::Unlike(unlike.into()).into()),
        }
    }

    pub fn into_warnings(self) -> impl Iterator<Item = String> {
        self.unlike.into_iter().chain(self.broken).chain(self.notes)
    }

    fn compare_cuts(&mut self, old: &Conditions, now: &Conditions) {
        use Trigger::{Command, Hook, Prompt};
        for (side, edge, before, after) in [
            ("start", "reset", &old.start, &now.start),
            ("stop", "the run's end", &old.stop, &now.stop),
        ] {
            let [before_words, after_words] = [before, after]
                .map(|cut| cut.as_ref().map_or(edge.into(), |trigger| format!("the {trigger}")));
            let words = format!("the workload's {side} was {before_words} and is {after_words}");
            match (before, after) {
                (Some(Prompt(_)), Some(Prompt(_))) => {}
                _ if before == after => {}
                (Some(Hook), None | Some(Command | Prompt(_))) | (Some(Prompt(_)), None) => {
                    self.broken.push(format!(
                        "{words}: the guest {} without reaching {before_words}",
                        now.end
                    ));
                }
                _ => self.unlike.push(words),
            }
        }
    }

    fn compare_jobs(&mut self, old: &Conditions, now: &Conditions, limits: &[Limit]) {
        let compare = |what: &str, words: fn(&Conditions) -> String| {
            let [before, after] = [old, now].map(words).map(|text| match text.is_empty() {
                true => "none".into(),
                false => printable(&text).into_owned(),
            });
            (before != after).then(|| format!("{what} changed from {before} to {after}"))
        };
        self.unlike.extend(compare("the typed command", |it| quoted(&it.command)));
        self.unlike.extend(compare("the setup", |it| quoted(&it.setup)));
        self.unlike.extend(compare("--only", |it| it.only.clone().unwrap_or_default()));
        self.unlike.extend(compare("the filters", |it| it.filters.join(" ")));
        self.unlike.extend(compare("the number of vCPUs", |it| it.vcpus.to_string()));
        self.notes.extend(compare("QEMU's machine", |it| it.machine.clone()));
        let needs_stacks = limits.iter().any(|limit| limit.cost == Cost::Total);
        let list = if needs_stacks { &mut self.unlike } else { &mut self.notes };
        list.extend(compare("the stack walk", |it| it.stacks.clone()));
    }

    fn compare_ends(&mut self, old: &Conditions, now: &Conditions, is_timed_by_guest: bool) {
        if now.rebooted && !old.rebooted {
            self.broken.push("the guest reset itself and booted again, unlike the base".into());
        } else if old.rebooted && !now.rebooted {
            self.notes.push("the base reset itself and booted again, unlike this guest".into());
        }
        let words = format!("the guest {}, where the base {}", now.end, old.end);
        match (old.end, now.end) {
            (before, after) if before == after => self.notes.extend(odd_status(now)),
            // The run was held to the stated status when it was recorded.
            _ if now.guest_status.is_some() => self.notes.push(words),
            (GuestEnd::Running, GuestEnd::Status(0)) => self.notes.push(words),
            // A slow host is enough for that.
            (_, GuestEnd::Running) if !is_timed_by_guest => self.notes.push(words),
            (_, GuestEnd::Running) => {
                self.broken.push(format!("{words}; if it only takes longer, raise post-timeout"));
            }
            (_, GuestEnd::Status(status)) => {
                self.broken.push(format!("{words}; if that is right, set guest-status = {status}"));
            }
            (_, GuestEnd::Reset) => self.broken.push(words),
        }
    }

    /// Cost before or after the workload shows that something cut the base there.
    fn infer_cuts(&mut self, base: &Snapshot, now: &Conditions) {
        let has_cost = |phase| {
            base.events.iter().any(|it| it.phases.get(phase).is_some_and(|it| it.total > 0))
        };
        for (side, phase, cut) in [("start", "boot", &now.start), ("stop", "post", &now.stop)] {
            if cut.is_none() && has_cost(phase) && base.events[0].main_phase() == WORKLOAD {
                let end = now.end;
                self.broken.push(format!(
                    "the base's workload had a {side}, and this guest {end} without reaching one"
                ));
            }
        }
        self.notes.extend([UNRECORDED.into()].into_iter().chain(odd_status(now)));
    }
}

/// How a run ended, if that looks like a failure where no base shows what is usual.
pub fn odd_ending(run: &Snapshot) -> Option<String> {
    let now = run.conditions.as_ref()?;
    let is_open = now.start.is_some() && now.stop.is_none();
    let has_reset = now.end == GuestEnd::Reset || now.rebooted;
    odd_status(now).or((is_open && has_reset).then(|| {
        "the guest reset itself while its workload was open; give the workload a stop".into()
    }))
}

fn odd_status(conditions: &Conditions) -> Option<String> {
    match (conditions.end, conditions.guest_status) {
        (GuestEnd::Status(status @ 1..), None) => Some(format!(
            "the guest ended with status {status}; if that means success, set guest-status = {status}"
        )),
        _ => None,
    }
}

fn quoted<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(texts.into_iter().map(|text| format!("{text:?}"))).join(", ")
}
