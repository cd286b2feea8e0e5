//! Decides whether one *case* of `qperf.toml` passes the regression check.
//!
//! The check compares two *sides*: the new measurement, and its *base*, which is a saved baseline or
//! another commit. A [`Judgement`] says whether one figure is within one limit. A [`Finding`] is
//! anything else that the check notices, such as a failed run. The verdict follows from both.

use qperf_analyzer::internal::compare::{
    BenchmarkCell, Comparison, Cost, Flaw, Key, Measurement, MemoryFigure, Standing,
    benchmark_phase,
};

use super::finding::{Finding, Variation};
use super::fitness::{false_gain, fitness};
use super::judge::judge;
use super::judgement::{Judgement, Ruling};
use super::limits::{AppliedLimit, Terms, held_totals};
use super::sides::Sides;
use crate::error::Class;

/// After a speed-up this large, the user is told to save the baseline again. Against the old
/// baseline, a later regression of the same size would pass.
const NOTABLE_GAIN_PERCENT: f64 = 2.0;

#[derive(Default)]
pub struct Assessment {
    pub comparison: Option<Comparison>,
    pub judgements: Vec<Judgement>,
    pub findings: Vec<Finding>,
    /// The commit trailer `Qperf-Accept` or the flag `--accept` names the case, and so waives each
    /// judgement and finding for which `can_be_accepted` is true.
    pub is_accepted: bool,
}

impl From<Finding> for Assessment {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }
}

impl Assessment {
    /// Checks `new` against the limits of `terms`. If there is no base, or it is unfit to compare with,
    /// only the absolute limits `min` and `max` apply.
    pub fn new(base: Option<&Measurement>, new: &Measurement, terms: Terms) -> Self {
        let mut this = Self { findings: fitness(base, new), ..Self::default() };
        let comparison = base.map(|base| Comparison::new(base, new, false)).transpose();
        let comparison = comparison.unwrap_or_else(|error| {
            this.findings.push(Finding::Failed(error.into()).of_base());
            None
        });
        if this.findings.iter().any(|it| it.class().is_some() && !it.can_be_accepted()) {
            return Self { comparison, ..this };
        }
        let base = if this.verdict().is_none() { base } else { None };
        let scaled = base.map(|base| base.scaled_to(new));
        let sides =
            scaled.as_deref().zip(comparison.as_ref()).map(|(base, it)| Sides::new(base, new, it));
        for limit in terms.limits(base, new) {
            let judged = limit.and_then(|limit| this.add_limit(limit, sides.as_ref(), new, terms));
            this.findings.extend(judged.err());
        }
        let is_gone = |name: &&str| !new.events[0].phases.contains_key(&benchmark_phase(name));
        let gone = base.into_iter().flat_map(Measurement::benchmark_names).filter(is_gone);
        this.findings.extend(gone.map(|name| Finding::BenchmarkGone(name.into())));
        let main = new.events[0].main_key();
        if held_totals(None, new).contains(&main)
            && this.judgements.iter().all(|it| it.limit.rule.key != main)
            && this.verdict().is_none()
        {
            this.findings.push(Finding::SuiteChanged);
        }
        if this.judgements.iter().any(|it| it.limit.is_dropped) {
            this.findings.push(Finding::LimitsChanged);
        }
        this.findings.extend(sides.as_ref().and_then(false_gain));
        // If deterministic runs did the same work to the last instruction, neither QEMU's version nor
        // the variation between runs needs to be checked.
        let differs = this.judgements.iter().any(|it| !it.is_identical);
        if new.method().is_some_and(|method| differs || !method.deterministic) {
            this.require_same_qemu(base, new);
            this.findings.extend(this.variation(base, new).map(Finding::SpreadUnmeasured));
        }
        let lacks_work = |side: &Measurement| side.events.iter().all(|it| it.main().work.is_none());
        if differs && base.is_some_and(lacks_work) && !lacks_work(new) {
            this.findings.push(Finding::NoWork);
        }
        Self { comparison, ..this }
    }

    /// The case's cells in the table of benchmarks, each with its ruling. `with_main` gives a case without
    /// benchmarks a row for its main phase.
    pub fn benchmark_cells(&self, new: &Measurement, with_main: bool) -> Vec<BenchmarkCell> {
        let is_main = with_main && new.benchmark_names().next().is_none();
        let mut cells = match &self.comparison {
            Some(comparison) if is_main && comparison.benchmarks.is_empty() => {
                comparison.main_cells(new)
            }
            Some(comparison) => comparison.benchmarks.clone(),
            None if is_main => new.main_cells(),
            None => new.benchmark_cells(),
        };
        for judgement in
            self.judgements.iter().filter(|it| !(self.is_accepted && it.can_be_accepted()))
        {
            let (Some(class), key) = (judgement.class(), &judgement.limit.rule.key) else {
                continue;
            };
            let name = if is_main { key.phase() } else { key.benchmark() };
            let standing = if class == Class::Regression {
                Standing::Regressed
            } else {
                Standing::CannotJudge
            };
            let own = cells.iter_mut().filter(|it| {
                Some(&*it.name) == name && key.event().is_none_or(|event| event == it.event)
            });
            own.take(1).for_each(|cell| cell.standing = cell.standing.min(standing));
        }
        cells
    }

    /// Whether more runs could change the verdict.
    pub fn needs_runs(&self) -> bool {
        self.findings.iter().any(|it| matches!(it, Finding::SpreadUnmeasured(_)))
            || self.judgements.iter().any(|it| !it.is_sure)
    }

    /// How the case fails, or `None` if it passes.
    pub fn verdict(&self) -> Option<Class> {
        let rulings = self.judgements.iter().map(|it| (it.class(), it.can_be_accepted()));
        let findings = self.findings.iter().map(|it| (it.class(), it.can_be_accepted()));
        let unaccepted = rulings.chain(findings).filter(|it| !(self.is_accepted && it.1));
        Class::of_case(unaccepted.filter_map(|(class, _)| class))
    }

    /// Tells `bisect` whether a commit is bad (a limit is surely broken) or good. `None` skips a commit
    /// whose figures cannot be trusted. A limit that lies within its figure's error counts as unbroken.
    pub fn is_regression(&self) -> Option<bool> {
        let is_suspect = |it: &Judgement| {
            matches!(
                it.ruling,
                Ruling::FellByHalf | Ruling::Masked(_) | Ruling::MayBePaced(_) | Ruling::OddCall(_)
            )
        };
        let is_unfit = self.findings.iter().any(|it| it.class().is_some())
            || self.judgements.iter().any(is_suspect);
        let is_regression = self.verdict() == Some(Class::Regression);
        (is_regression || !is_unfit).then_some(is_regression)
    }

    fn add_limit(
        &mut self,
        limit: AppliedLimit,
        sides: Option<&Sides>,
        new: &Measurement,
        terms: Terms,
    ) -> Result<(), Finding> {
        let key = &limit.rule.key;
        let with_figure = sides.filter(|sides| sides.base.find(key).is_ok_and(|it| it == *key));
        let is_new_benchmark = key.benchmark().is_some()
            && sides.is_some_and(|it| {
                key.phase().is_some_and(|phase| !it.base.events[0].phases.contains_key(phase))
            });
        let is_new_task = key.memory().is_some_and(MemoryFigure::is_of_stack)
            && sides.is_some_and(|it| {
                it.base.memory_keys().any(|it| it.memory() == Some(MemoryFigure::Stack))
            });
        if sides.is_some()
            && with_figure.is_none()
            && !is_new_benchmark
            && !is_new_task
            && !matches!(terms, Terms::Commit(..))
        {
            return Err(Finding::NotInBaseline(new.name_of(key)));
        }
        // A function's total cost comes from stacks, so it depends on how they were found.
        if let (Key::Function { cost: Cost::Total, .. }, Some(sides)) = (key, sides) {
            let both = [sides.base, new];
            let walks = both.map(|it| Some(it.conditions()?.stacks.clone()));
            let kinds = both.map(|it| Some(it.method()?.kind_of_stacks().to_owned()));
            for values in [walks, kinds] {
                if let [Some(before), Some(after)] = values
                    && before != after
                {
                    return Err(Finding::Unlike {
                        what: "the stack walk",
                        values: [before, after],
                    });
                }
            }
        }
        let Some(judgement) = judge(limit, with_figure, new) else { return Ok(()) };
        let change = judgement.change;
        if matches!(terms, Terms::Baseline(_))
            && judgement.ruling == Ruling::Holds
            && change.is_significant()
            && change.percent().is_some_and(|percent| percent <= -NOTABLE_GAIN_PERCENT)
        {
            self.findings.push(Finding::Gain { name: judgement.name.clone(), change });
        }
        self.judgements.push(judgement);
        Ok(())
    }

    /// Another minor release of QEMU can change the figures by itself, which voids all rulings.
    fn require_same_qemu(&mut self, base: Option<&Measurement>, new: &Measurement) {
        let Some((before, after)) = base.and_then(Measurement::method).zip(new.method()) else {
            return;
        };
        if before.qemu.split('.').take(2).ne(after.qemu.split('.').take(2)) {
            let values = [before, after].map(|method| method.qemu.clone());
            self.findings.push(Finding::Unlike { what: "QEMU", values });
            self.judgements.clear();
        }
    }

    /// Says why the figures could vary between runs, if there is a reason. Gives `None` if a side has
    /// measured that variation under several *schedules*. A schedule is one fixed timing of a
    /// deterministic run's interrupts and vCPUs.
    fn variation(&self, base: Option<&Measurement>, new: &Measurement) -> Option<Variation> {
        let sides = || base.into_iter().chain([new]);
        if sides().any(|side| side.schedules() != 1) {
            None
        } else if sides().flat_map(Measurement::method).any(|method| !method.deterministic) {
            Some(Variation::NotDeterministic)
        } else if sides().flat_map(Measurement::flaws).any(|flaw| *flaw == Flaw::MayNotRepeat) {
            Some(Variation::DependsOnHost)
        } else if new.conditions().is_some_and(|it| it.vcpus > 1) {
            Some(Variation::SeveralVcpus)
        } else {
            self.judgements.iter().any(|it| it.may_be_timing).then_some(Variation::Timing)
        }
    }
}
