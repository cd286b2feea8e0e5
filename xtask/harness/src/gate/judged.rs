//! The one comparison that `check` and `diff` both make.

use qperf_analyzer::internal::compare::{Comparison, DIFF_NAMES, Snapshot, diff_files};

use super::judgement::{Figure, Judgement, measure};
use crate::error::{Error, LimitError};
use crate::job::Limit;
use crate::store::RunFolder;

pub struct Judged {
    pub comparison: Comparison,
    pub judgements: Vec<Judgement>,
}

/// For each of the run's events, a limit on the growth of the workload, or else of the whole run.
pub fn on_each_total(run: &Snapshot, percent: f64) -> Vec<Limit> {
    let events = run.events.iter().map(|event| Some(event.name().to_owned()));
    events.map(|event| Limit { event, relative: Some(percent), ..Limit::default() }).collect()
}

impl Judged {
    /// A run that was cut short would pass for a fast one, so it is never judged.
    pub fn new(
        base: &Snapshot,
        new: &Snapshot,
        normalize: bool,
        limits: &[Limit],
    ) -> Result<Self, Error> {
        let mut comparison = Comparison::new(base, new, normalize)?;
        if let Some(flaw) = comparison.flaws.first().filter(|_| !limits.is_empty()) {
            return Err(LimitError::Flawed(flaw.clone()).into());
        }
        let figures = match comparison.folded_total() {
            Some(only) => vec![Figure::plain(only.name.clone(), only.total)],
            None => (limits.iter().map(|limit| measure(limit, [base, new], &comparison)))
                .collect::<Result<_, _>>()?,
        };
        let judge = |(limit, figure)| Judgement::new(limit, figure, &new.carriers);
        let judgements: Vec<_> = limits.iter().zip(figures).map(judge).collect();
        comparison.warnings.extend(judgements.iter().filter_map(|it| it.doubt.clone()));
        Ok(Self { comparison, judgements })
    }

    /// Each broken limit, in words.
    pub fn breaches(&self) -> Vec<String> {
        self.judgements.iter().filter(|it| it.is_broken).map(Judgement::describe).collect()
    }

    pub fn write(&self, folder: &mut RunFolder) -> Result<(), Error> {
        folder.ensure_free(&DIFF_NAMES.map(String::from))?;
        let contents = diff_files(&self.comparison, &self.breaches());
        DIFF_NAMES
            .into_iter()
            .zip(contents)
            .try_for_each(|(name, content)| folder.write(name, content.as_bytes()))
    }
}
