//! Limits on what may grow, and their results in the forms that CI systems read.

mod ci_files;
mod limit;

use qperf_analyzer::internal::{Comparison, DIFF_NAMES, Snapshot, diff_files};

use crate::error::Error;
use crate::store::RunFolder;
pub use ci_files::{CI_FILES, summary};
pub use limit::{Judgement, Limit, percentage};

/// What came of checking one case.
pub struct CaseResult {
    pub name: String,
    /// The new run, if it got that far.
    pub measured: Option<Snapshot>,
    /// `None` when a baseline was saved in place of judging.
    pub outcome: Result<Option<Judged>, Error>,
}

pub struct Judged {
    pub comparison: Comparison,
    pub judgements: Vec<Judgement>,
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
            return Err(Error::Input(format!(
                "no limit can be judged, because {flaw}; record it again"
            )));
        }
        let judgements = limits.iter().map(|limit| limit.judge(base, new, &comparison));
        let judgements = judgements.collect::<Result<Vec<_>, _>>()?;
        comparison
            .warnings
            .extend(judgements.iter().filter_map(|judgement| judgement.doubt.clone()));
        Ok(Self { comparison, judgements })
    }

    /// Each broken limit, in words.
    pub fn breaches(&self) -> Vec<String> {
        self.judgements
            .iter()
            .filter(|judgement| judgement.is_broken)
            .map(Judgement::describe)
            .collect()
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
