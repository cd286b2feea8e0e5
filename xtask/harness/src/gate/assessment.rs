//! All that the gate makes of one case's two sides, and the verdict that follows.

use qperf_analyzer::internal::compare::{Comparison, Cost, Flaw, Key, Measurement};

use super::finding::{Finding, Variation};
use super::fitness::{false_gain, fitness};
use super::judge::{Judgement, Ruling, judge};
use super::limits::{Held, flaws, held};
use crate::error::Class;
use crate::job::Limit;

/// From this gain on, a baseline leaves room for a regression that is worth finding.
const NOTABLE_GAIN_PERCENT: f64 = 2.0;

/// What a case is held to.
#[derive(Clone, Copy)]
pub enum Terms<'a> {
    /// The case's limits, against a baseline that the user can save again.
    Baseline(&'a [Limit]),
    /// The case's limits against another commit, and that commit's own limits too.
    Commit(&'a [Limit], Option<&'a [Limit]>),
    /// Each event's total may grow by this percentage.
    Growth(f64),
}

#[derive(Default)]
pub struct Assessment {
    pub comparison: Option<Comparison>,
    pub judgements: Vec<Judgement>,
    pub findings: Vec<Finding>,
    /// A maintainer lets through whatever can be accepted.
    pub is_accepted: bool,
}

impl From<Finding> for Assessment {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }
}

impl Assessment {
    /// Without a base that is fit to compare with, only `min` and `max` hold the new side.
    pub fn new(base: Option<&Measurement>, new: &Measurement, terms: Terms) -> Self {
        let mut this = Self { findings: fitness(base, new), ..Self::default() };
        match base.map(|base| Comparison::new(base, new, false)).transpose() {
            Ok(comparison) => this.comparison = comparison,
            Err(error) => this.findings.push(Finding::Failed(error.into()).of_base()),
        }
        if this.findings.iter().any(|it| it.class().is_some() && !it.can_be_accepted()) {
            return this;
        }
        let base = base.filter(|_| this.verdict().is_none());
        for held in limits(terms, new) {
            match held {
                Ok(held) => this.hold(held, base, new, terms),
                Err(finding) => this.findings.push(finding),
            }
        }
        if this.judgements.iter().any(|it| it.held.is_dropped) {
            this.findings.push(Finding::LimitsChanged);
        }
        this.findings.extend(base.and_then(|base| false_gain(base, new)));
        this.doubt(base, new);
        this
    }

    /// `None` is a pass.
    pub fn verdict(&self) -> Option<Class> {
        let findings =
            self.findings.iter().filter(|it| !(self.is_accepted && it.can_be_accepted()));
        let rulings = self
            .judgements
            .iter()
            .filter(|it| !(self.is_accepted && it.can_be_accepted()))
            .map(|it| it.ruling.class());
        Class::of_case(findings.map(Finding::class).chain(rulings).flatten())
    }

    /// Whether a limit is surely broken, or `None` if the sides cannot be compared. A search for the
    /// first commit that breaks one needs no more than that, so a coarse figure counts as unbroken.
    pub fn is_regression(&self) -> Option<bool> {
        let is_coarse = |it: &Judgement| {
            matches!(it.ruling, Ruling::Holds | Ruling::TooCoarse | Ruling::Shifted(..))
        };
        let is_fit = self.findings.iter().all(|it| it.class().is_none());
        match self.verdict() {
            Some(Class::Regression) => Some(true),
            _ => (is_fit && self.judgements.iter().all(is_coarse)).then_some(false),
        }
    }

    /// Keeps the figures that have limits, and lets each pass.
    pub fn without_rulings(mut self) -> Self {
        self.judgements.iter_mut().for_each(|judgement| judgement.ruling = Ruling::Holds);
        self
    }

    /// Whether more runs would tell more.
    pub fn is_unmeasured(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding, Finding::Unmeasured(_)))
    }

    fn hold(&mut self, held: Held, base: Option<&Measurement>, new: &Measurement, terms: Terms) {
        let key = held.key.clone();
        let has_figure = base.is_some_and(|base| base.find(&key).is_ok_and(|it| it == key));
        if base.is_some() && !has_figure && !matches!(terms, Terms::Commit(..)) {
            return self.findings.push(Finding::NotInBaseline(key));
        }
        let walks = [base, Some(new)].map(|it| Some(it?.conditions()?.stacks.clone()));
        if let (Key::Function { cost: Cost::Total, .. }, [Some(old), Some(now)]) = (&key, walks)
            && old != now
        {
            return self
                .findings
                .push(Finding::Unlike { what: "the stack walk", values: [old, now] });
        }
        let Some(judgement) = judge(held, base.filter(|_| has_figure), new) else { return };
        let Judgement { change, ruling, .. } = &judgement;
        let has_gained = change.is_significant() && change.percent() <= Some(-NOTABLE_GAIN_PERCENT);
        if has_gained
            && change.base > 0
            && *ruling == Ruling::Holds
            && matches!(terms, Terms::Baseline(_))
        {
            self.findings.push(Finding::Gain(key, *change));
        }
        self.judgements.push(judgement);
    }

    /// Deterministic figures that are the same to the last instruction need no further evidence.
    /// Others need the same QEMU, and more than one run if they can vary.
    fn doubt(&mut self, base: Option<&Measurement>, new: &Measurement) {
        let differs = self.judgements.iter().any(|it| !it.is_repeat);
        let Some(method) = new.method().filter(|it| differs || !it.deterministic) else { return };
        let release = |version: &str| Vec::from_iter(version.split('.').take(2)).join(".");
        if let Some(old) = base
            .and_then(Measurement::method)
            .filter(|it| release(&it.qemu) != release(&method.qemu))
        {
            self.findings.push(Finding::Unlike {
                what: "QEMU",
                values: [old.qemu.clone(), method.qemu.clone()],
            });
            self.judgements.clear();
        }
        let sides = || base.into_iter().chain([new]);
        let causes = [
            (
                sides().flat_map(Measurement::method).any(|it| !it.deterministic),
                Variation::NotDeterministic,
            ),
            (sides().flat_map(flaws).any(|it| *it == Flaw::MayNotRepeat), Variation::FollowsHost),
            (new.conditions().is_some_and(|it| it.vcpus > 1), Variation::SeveralVcpus),
            (self.judgements.iter().any(|it| it.may_be_timing), Variation::Timing),
        ];
        let cause = causes.into_iter().find(|it| it.0 && sides().all(|side| side.schedules() == 1));
        self.findings.extend(cause.map(|it| Finding::Unmeasured(it.1)));
    }
}

fn limits(terms: Terms, new: &Measurement) -> Vec<Result<Held, Finding>> {
    let (mut all, earlier) = match terms {
        Terms::Growth(percent) => {
            (Held::on_each_total(new, percent).into_iter().map(Ok).collect(), None)
        }
        Terms::Baseline(limits) => (held(limits, new), None),
        Terms::Commit(limits, earlier) => (held(limits, new), earlier.filter(|&it| it != limits)),
    };
    for limit in earlier.into_iter().flat_map(|limits| held(limits, new)) {
        let same = limit
            .iter()
            .find_map(|old| all.iter().position(|it| it.as_ref().is_ok_and(|it| it.is_same(old))));
        match (limit, same.map(|index| &mut all[index])) {
            (Ok(old), Some(Ok(kept))) => kept.guards_fall |= old.guards_fall,
            (Ok(old), _) => all.push(Ok(Held { is_dropped: true, ..old })),
            // A function that is gone or renamed costs nothing, and the total holds its work.
            (Err(Finding::Missing { key: Key::Function { .. }, .. }), _) => {}
            (Err(finding), _) => all.push(Err(Finding::OfDropped(finding.into()))),
        }
    }
    all
}
