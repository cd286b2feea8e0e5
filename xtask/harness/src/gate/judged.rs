//! The one comparison that `check` and `diff` both make.

use std::path::PathBuf;

use qperf_analyzer::internal::compare::{
    Comparison, DIFF_NAMES, JudgedLimit, Snapshot, diff_files,
};

use super::judgement::{Figure, Judgement, measure};
use super::likeness::Differences;
use super::notices::{growth_inside_wait, timed_tail};
use crate::error::{Error, LimitError};
use crate::job::Limit;
use crate::store::RunFolder;

/// The limit on each event of a case that states none.
const DEFAULT_PERCENT: f64 = 0.1;

pub struct Judged {
    pub comparison: Comparison,
    pub judgements: Vec<Judgement>,
    /// The new side's folder, if it is a run.
    run: Option<PathBuf>,
}

/// For each of the run's events, a limit on the growth of the workload, or else of the whole run.
pub fn on_each_total(run: &Snapshot, percent: f64) -> Vec<Limit> {
    let events = run.events.iter().map(|event| Some(event.name().to_owned()));
    events.map(|event| Limit { event, relative: Some(percent), ..Limit::default() }).collect()
}

impl Judged {
    /// What would let a broken or unlike run pass is an error if there are limits, and else a warning.
    pub fn new(
        base: &Snapshot,
        new: &Snapshot,
        normalize: bool,
        limits: &[Limit],
    ) -> Result<Self, Error> {
        let mut comparison = Comparison::new(base, new, normalize)?;
        let differences = Differences::between(base, new, limits);
        if !limits.is_empty() {
            if let Some(flaw) = comparison.flaws.first() {
                return Err(LimitError::Flawed(flaw.clone()).into());
            }
            if let Some(name) = new.doubled_metric.as_ref().or(base.doubled_metric.as_ref()) {
                return Err(LimitError::DoubledMetric(name.clone()).into());
            }
            differences.verdict()?;
        }
        comparison.warnings.extend(differences.into_warnings().chain(new.cautions.clone()));
        let figures = match comparison.folded_total() {
            Some(only) => vec![Figure::plain(only.name.clone(), only.total)],
            None => (limits.iter().map(|limit| measure(limit, [base, new], &comparison)))
                .collect::<Result<_, _>>()?,
        };
        let judge = |(limit, figure)| Judgement::new(limit, figure, &new.carriers);
        let judgements: Vec<_> = limits.iter().zip(figures).map(judge).collect();
        for judgement in &judgements {
            let notices = [
                judgement.doubt.clone(),
                timed_tail(judgement, new),
                growth_inside_wait(judgement, &comparison),
            ];
            comparison.warnings.extend(notices.into_iter().flatten());
        }
        Ok(Self { comparison, judgements, run: new.origin.folder.clone() })
    }

    /// Judges a case. Without limits of its own, it has one on each event's total.
    pub fn of_case(base: &Snapshot, new: &Snapshot, limits: &[Limit]) -> Result<Self, Error> {
        // Hooks that are gone also leave a phase missing, which would hide the cause.
        Differences::between(base, new, limits).verdict()?;
        let default = on_each_total(new, DEFAULT_PERCENT);
        Self::new(base, new, false, if limits.is_empty() { &default } else { limits })
    }

    /// As `of_case`, for a base that cannot be saved again. What it lacks is new, and no error.
    pub fn against_commit(
        base: &Snapshot,
        new: &Snapshot,
        limits: &[Limit],
    ) -> Result<Self, Error> {
        let is_new = |limit: &Limit| {
            matches!(
                Self::of_case(base, new, std::slice::from_ref(limit)),
                Err(Error::Limit(
                    LimitError::NoFunction { side: "baseline", .. }
                        | LimitError::NoMetric { side: "baseline", .. }
                        | LimitError::NoTimed { side: "baseline", .. }
                        | LimitError::OtherPath(_)
                ))
            )
        };
        let (fresh, known): (Vec<_>, Vec<_>) = limits.iter().cloned().partition(is_new);
        let mut judged = Self::of_case(base, new, &known)?;
        for judgement in Self::without_base(new, &fresh)?.judgements {
            judged.comparison.warnings.push(format!(
                "{} is new, so it has no base and only `min` and `max` hold it",
                judgement.subject
            ));
            judged.judgements.push(judgement);
        }
        Ok(judged)
    }

    /// Judges `min` and `max` alone.
    pub fn without_base(new: &Snapshot, limits: &[Limit]) -> Result<Self, Error> {
        let mut judged = Self::new(new, new, false, limits).map_err(|error| match error {
            Error::Limit(error) => error.about_run().into(),
            error => error,
        })?;
        judged.judgements.iter_mut().for_each(|judgement| judgement.is_new = true);
        judged.comparison.warnings.clone_from(&new.cautions);
        Ok(judged)
    }

    /// Each broken limit, in words.
    pub fn breaches(&self) -> Vec<String> {
        self.judgements.iter().filter(|it| it.is_broken).map(Judgement::describe).collect()
    }

    pub fn write(&mut self, folder: &mut RunFolder) -> Result<(), Error> {
        folder.ensure_free(&DIFF_NAMES.map(String::from))?;
        let limit = |it: &Judgement| JudgedLimit { words: it.describe(), is_broken: it.is_broken };
        let limits = Vec::from_iter(self.judgements.iter().map(limit));
        self.comparison.is_beside_run = self.run.as_deref() == Some(folder.path());
        let contents = diff_files(&self.comparison, &limits);
        DIFF_NAMES
            .into_iter()
            .zip(contents)
            .try_for_each(|(name, content)| folder.write(name, content.as_bytes()))
    }
}
