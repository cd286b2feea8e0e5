//! Judges one case's run against its base, and shows the outcome.

use std::path::Path;

use qperf_analyzer::internal::compare::Snapshot;
use qperf_analyzer::internal::text::grouped;

use super::base::{Base, failed_trial};
use super::measure::Measured;
use crate::cli::diff;
use crate::cli::terminal::Terminal;
use crate::error::{Error, GitError, GuestError, LimitError};
use crate::gate::{
    CaseResult, Differences, Judged, diffuse_change, gains, odd_ending, save_baseline,
    saved_notices, unmeasured_error,
};
use crate::job::Case;
use crate::store::RunFolder;

/// `out` is the run's folder.
pub fn judge(
    case: &Case,
    base: &Base,
    Measured { snapshot: new, inputs }: &Measured,
    out: &Path,
    terminal: &mut Terminal,
) -> Result<CaseResult, Error> {
    if let Some(name) = &new.doubled_metric {
        return Err(LimitError::DoubledMetric(name.clone()).into());
    }
    let (mut judged, old) = match base {
        Base::ToSave(path) => {
            terminal.warn(&saved_notices(new));
            save_baseline(new, &case.limits, path)?;
            terminal.print(&format!("saved {}\n", path.display()));
            return Ok(CaseResult::saved(&case.name));
        }
        Base::Missing(reason) => return judge_alone(case, new, reason, terminal),
        Base::Saved(old) => (Judged::of_case(old, new, &case.limits)?, old),
        Base::Built { earlier, is_on_trial } => {
            let old = &earlier.snapshot;
            if let Some(kept) = earlier.left_outside.iter().find(|file| inputs.contains(file)) {
                return Err(GitError::SharedKernel(kept.path.clone()).into());
            }
            let likeness = Differences::between(old, new, &case.limits).verdict();
            if let (true, Err(error @ Error::Limit(_))) = (is_on_trial, likeness) {
                return judge_alone(case, new, &failed_trial(&error), terminal);
            }
            (Judged::against_commit(old, new, &case.limits)?, old)
        }
    };
    let of_base = old.cautions.iter().filter(|it| !new.cautions.contains(it));
    let diffuse = judged.judgements.iter().find_map(|it| diffuse_change(it, &judged.comparison));
    let diffuse = diffuse.filter(|_| case.flags.sampling.leaves_schedules_open());
    let warnings = &mut judged.comparison.warnings;
    warnings.extend(of_base.map(|caution| format!("in the base, {caution}")));
    warnings.extend(unmeasured_error(new, new.schedules().max(old.schedules())).or(diffuse));
    warnings.extend(gains(&judged.judgements, matches!(base, Base::Saved(_))));
    judged.write(&mut RunFolder::lock(out)?)?;
    diff::show(terminal, &judged, out);
    Ok(CaseResult::judged(&case.name, &judged))
}

/// What passes here becomes the next change's base, so it must at least have ended well.
fn judge_alone(
    case: &Case,
    new: &Snapshot,
    reason: &str,
    terminal: &mut Terminal,
) -> Result<CaseResult, Error> {
    if let Some(ending) = odd_ending(new) {
        return Err(GuestError::Broken(vec![ending]).into());
    }
    let judged = Judged::without_base(new, &case.limits)?;
    let (main, unit) = (judged.comparison.main(), &judged.comparison.first().unit);
    terminal.warn(&judged.comparison.warnings);
    terminal.print(&format!("new: {reason}\n{} {} {unit}\n\n", main.name, grouped(main.total.new)));
    Ok(CaseResult::without_base(&case.name, &judged, reason))
}
