//! Pairs the change's cases with the base's; each pair is a *trial*. A change cannot loosen the gate
//! that judges it, so a case that it deletes or reconfigures runs one last time as the base has it.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::Measurement;

use super::assessment::Assessment;
use super::finding::Finding;
use super::judgement::Ruling;
use super::limits::Terms;
use crate::error::{Error, GitError};
use crate::job::{Case, Config, Limit};

/// This suffix is added to a dropped case's name if the change has a case of that name too.
pub const DROPPED_SUFFIX: &str = "@before";

pub struct Trial {
    /// The case as the change runs it, with its limits.
    pub case: Case,
    /// The same case as the base runs it. A new case has none.
    pub base: Option<Case>,
    pub base_limits: Option<Vec<Limit>>,
    /// What the base measured, or its baseline. A case that is new or is to be saved has neither.
    pub base_figures: Option<Result<Measurement, Error>>,
    /// A dependency of which both sides get one copy, and an edited file that may pin its version.
    pub shared_dependency: Option<[PathBuf; 2]>,
    pub standing: Standing,
    pub is_accepted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The base must be able to run the case.
    Established,
    /// The base was not measured in this way, so the case is new if the base cannot run it.
    Proposed,
    /// Only the base has the case.
    Dropped,
}

/// Makes the trials for the `chosen` cases of the change's config. If several CI jobs share the
/// cases, only the first also gets the cases that the change deletes.
pub fn trials(
    [base, change]: [&Config; 2],
    chosen: &[&Case],
    accepted: &[String],
    is_first_job: bool,
) -> Result<Vec<Trial>, Error> {
    let is_accepted = |case: &Case| accepted.iter().any(|name| case.is_named(name));
    // A case that is gone counts as renamed to the new case that is most like it.
    let successor = |old: &Case| {
        let fresh = change.cases.iter().rev().filter(|it| base.case(&it.name).is_none());
        change.case(&old.name).or(fresh.max_by_key(|it| it.likeness(old)))
    };
    let dropped = |old: &Case, case: Case| {
        let suffix = if change.case(&old.name).is_some() { DROPPED_SUFFIX } else { "" };
        let name = format!("{}{suffix}", old.name);
        let case = Case { name, limits: old.limits.clone(), ..case };
        let trial = Trial::new(&case, Some(case.with_guest_of(old)?), &[]);
        Ok::<_, Error>(Trial { standing: Standing::Dropped, ..trial })
    };
    let mut trials = Vec::new();
    for &case in chosen {
        let became_this = |old: &&Case| successor(old).is_some_and(|it| it.name == case.name);
        let mut predecessors = Vec::from_iter(base.cases.iter().filter(became_this));
        predecessors.sort_by_key(|old| std::cmp::Reverse(case.likeness(old)));
        let Some(&nearest) = predecessors.first() else {
            trials.push(Trial::new(case, None, accepted));
            continue;
        };
        let mut trial = Trial::new(case, Some(case.with_guest_of(nearest)?), accepted);
        trial.is_accepted |= is_accepted(nearest);
        match case.measures_as(nearest) {
            true => trial.base_limits = Some(predecessors.remove(0).limits.clone()),
            false => trial.standing = Standing::Proposed,
        }
        predecessors
            .retain(|old| !(is_accepted(old) || trial.is_accepted && old.name == nearest.name));
        trials.push(trial);
        for old in predecessors {
            let guest = if old.name == nearest.name { case } else { old };
            trials.push(dropped(old, old.operated_as(case)?.with_guest_of(guest)?)?);
        }
    }
    for old in &base.cases {
        if is_first_job && successor(old).is_none() && !is_accepted(old) {
            trials.push(dropped(old, old.clone())?);
        }
    }
    Ok(trials)
}

impl Trial {
    pub fn new(case: &Case, base: Option<Case>, accepted: &[String]) -> Self {
        Self {
            case: case.clone(),
            base,
            base_limits: None,
            base_figures: None,
            shared_dependency: None,
            standing: Standing::Established,
            is_accepted: accepted.iter().any(|name| case.is_named(name)),
        }
    }

    pub fn has_failed_base(&self) -> bool {
        matches!(self.base_figures, Some(Err(_)))
    }

    pub fn against_baseline(&self, new: &Measurement) -> Assessment {
        let base = self.base_figures.iter().flatten().next();
        let mut assessment = Assessment::new(base, new, Terms::Baseline(&self.case.limits));
        // Saving a baseline judges nothing, so even `min` and `max` are left to the next check.
        if base.is_none() {
            assessment.judgements.iter_mut().for_each(|it| it.ruling = Ruling::Holds);
        }
        assessment
    }

    /// Assesses the change's measurement against the base commit's, and takes any error out of
    /// `base_figures`.
    pub fn against_commit(&mut self, new: &Measurement) -> Assessment {
        let terms = Terms::Commit(&self.case.limits, self.base_limits.as_deref());
        let is_proposed = self.standing == Standing::Proposed;
        let finding = match self.base_figures.take() {
            None => Finding::NewCase(None),
            // A new case excuses a base that fails, but not a base that uses the user's own files.
            Some(Err(
                error @ Error::Git(GitError::SharedKernel(_) | GitError::SharedSource(_)),
            )) => Finding::Failed(error).of_base(),
            Some(Err(error)) if is_proposed => {
                Finding::NewCase(Some(Finding::Failed(error).of_base().into()))
            }
            Some(Err(error)) => Finding::Failed(error).of_base(),
            Some(Ok(base)) => {
                let mut assessment = Assessment::new(Some(&base), new, terms);
                self.base_figures = Some(Ok(base));
                if let Some([dependency, edited]) = self.shared_dependency.clone() {
                    assessment.findings.push(Finding::SharedDependency { dependency, edited });
                }
                match assessment.findings.iter().position(Finding::rules_out_base) {
                    Some(index) if is_proposed => {
                        Finding::NewCase(Some(assessment.findings.remove(index).into()))
                    }
                    _ => return assessment,
                }
            }
        };
        let mut alone = Assessment::new(None, new, terms);
        alone.findings.retain(|finding| !matches!(finding, Finding::SpreadUnmeasured(_)));
        alone.findings.push(finding);
        alone
    }

    /// Marks the assessment of a case that is accepted, or that only the base has.
    pub fn with_standing(&self, mut assessment: Assessment) -> Assessment {
        if self.standing == Standing::Dropped {
            assessment.findings =
                assessment.findings.into_iter().map(Finding::of_dropped).collect();
            assessment.judgements.iter_mut().for_each(|it| it.limit.is_dropped = true);
        }
        Assessment { is_accepted: self.is_accepted, ..assessment }
    }
}
