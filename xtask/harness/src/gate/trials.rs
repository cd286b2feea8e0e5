//! Pairs today's cases with the base's. A change cannot loosen the gate that judges it, so a case of
//! the base that it drops, or measures otherwise, is tried one last time.

use crate::error::Error;
use crate::job::{Case, Config, Limit};

/// One comparison of the two sides.
pub struct Trial {
    /// The case as the change runs it, with its limits.
    pub case: Case,
    /// The same case as the base runs it. A new case has none.
    pub base: Option<Case>,
    /// The base's own limits.
    pub earlier_limits: Option<Vec<Limit>>,
    pub standing: Standing,
    pub is_accepted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The base must be able to run it.
    Established,
    /// The base was not measured in this way, so the case is new if the base cannot run it.
    Proposed,
    /// Only the base has it.
    Dropped,
}

/// The cases of the base that are tried last have this after their name, if today's has that too.
pub const DROPPED_SUFFIX: &str = "@before";

/// `chosen` are those of today's cases that are to run, and `is_first_job` takes the cases that are gone.
pub fn trials(
    [earlier, today]: [&Config; 2],
    chosen: &[&Case],
    accepted: &[String],
    is_first_job: bool,
) -> Result<Vec<Trial>, Error> {
    let is_accepted = |case: &Case| accepted.contains(&case.name);
    // A case that is gone has been renamed to the new case that is most like it.
    let successor = |old: &Case| {
        let fresh = today.cases.iter().rev().filter(|it| earlier.case(&it.name).is_none());
        today.case(&old.name).or(fresh.max_by_key(|it| it.likeness(old)))
    };
    let dropped = |old: &Case, case: Case| {
        let suffix = if today.case(&old.name).is_some() { DROPPED_SUFFIX } else { "" };
        let case =
            Case { name: format!("{}{suffix}", old.name), limits: old.limits.clone(), ..case };
        let base = Case { name: case.name.clone(), ..case.with_guest_of(old)? };
        Ok::<_, Error>(Trial {
            standing: Standing::Dropped,
            ..Trial::new(&case, Some(base), false)
        })
    };
    let mut trials = Vec::new();
    for &case in chosen {
        let is_its = |old: &&Case| successor(old).is_some_and(|it| it.name == case.name);
        let mut olds = Vec::from_iter(earlier.cases.iter().filter(is_its));
        olds.sort_by_key(|old| std::cmp::Reverse(case.likeness(old)));
        let Some(&old) = olds.first() else {
            trials.push(Trial::new(case, None, is_accepted(case)));
            continue;
        };
        let mut trial =
            Trial::new(case, Some(case.with_guest_of(old)?), is_accepted(case) || is_accepted(old));
        match case.measures_as(old) {
            true => trial.earlier_limits = Some(olds.remove(0).limits.clone()),
            false => trial.standing = Standing::Proposed,
        }
        let is_waived = trial.is_accepted;
        trials.push(trial);
        let is_excused = |it: &Case| is_accepted(it) || (is_waived && it.name == old.name);
        for other in olds.into_iter().filter(|&it| !is_excused(it)) {
            let kernel = if other.name == old.name { case } else { other };
            trials.push(dropped(other, other.operated_as(case)?.with_guest_of(kernel)?)?);
        }
    }
    let gone = earlier.cases.iter().filter(|&old| successor(old).is_none() && !is_accepted(old));
    for old in gone.filter(|_| is_first_job) {
        trials.push(dropped(old, old.clone())?);
    }
    Ok(trials)
}

impl Trial {
    pub fn new(case: &Case, base: Option<Case>, is_accepted: bool) -> Self {
        Self {
            case: case.clone(),
            base,
            earlier_limits: None,
            standing: Standing::Established,
            is_accepted,
        }
    }
}
