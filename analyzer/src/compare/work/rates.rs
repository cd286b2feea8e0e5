//! Lists the rates of two sides, and picks those that count as changed.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::clock::Clock;
use super::figures::{Calls, Counts, Function, INTERRUPTS, ROOTS, Work};
use crate::compare::lines::UNKNOWN_LINE;
use crate::compare::statistics::{Confidence, difference};

/// Added calls are followed through this many levels of callees.
const DEEPEST_EFFECT: usize = 16;
/// Added calls explain a change in their callees' rates of up to this many times their own size.
const EXPLAINED_RATIO: f64 = 1.5;

/// A count does not follow its function's entries if it varies this many times less than its rate.
const STEADIER_RATIO: f64 = 2.0;

/// What one entry of a function does: its own instructions, or its calls to one callee.
#[derive(Clone, Debug)]
pub struct Rate {
    pub function: String,
    pub callee: Option<String>,
    /// The mean instructions or calls of the base and of the new side, and the mean entries.
    pub counts: [f64; 2],
    pub entries: [f64; 2],
    /// The entries are the rounds of a loop that the clock paces.
    pub is_paced: bool,
    /// The machine code behind the rate differs: the function's, or for calls, the number of their sites.
    pub is_edited: bool,
    /// The function's machine code differs, if not that behind the rate.
    pub(super) is_in_edit: bool,
    /// In each run of each side, what the rate would cost if the function had the base's entries.
    pub(super) costs: [Vec<f64>; 2],
    /// How much more the rate costs on the new side, and how much of that could be chance.
    pub change: f64,
    pub(super) error: f64,
}

/// The share by which other rates add to a function's entries, and what those rates cost.
#[derive(Clone, Copy, Default)]
struct Effect {
    share: f64,
    cost: f64,
}

impl Rate {
    pub(super) fn is_sure(&self) -> bool {
        self.change.abs() > self.error.max(0.5)
    }

    /// Whether both sides have some of what is counted, and one side has exactly one more.
    pub(super) fn differs_by_one(&self) -> bool {
        (self.counts[1] - self.counts[0]).abs() == 1.0 && !self.counts.contains(&0.0)
    }

    /// Calls that were added or removed seldom have the usual arguments, so they also move the mean
    /// rates of all that they reach. Their cost is in the caller's rate already.
    fn is_explained(&self, Effect { share, cost }: Effect) -> bool {
        let usual = self.costs.iter().map(|runs| runs[0]).fold(0.0, f64::max);
        let most = if self.change * share < 0.0 { usual * share.abs() } else { cost.abs() };
        share != 0.0 && self.change.abs() <= EXPLAINED_RATIO * most + self.error
    }
}

/// One function on both sides.
struct Pair<'a> {
    sides: [&'a Work; 2],
    name: &'a str,
    functions: [&'a Function; 2],
    /// The clock paces the function's own loop, or the whole phase.
    is_paced: bool,
    has_paced_phase: bool,
}

impl Pair<'_> {
    fn is_edited(&self) -> bool {
        self.functions[0].code != self.functions[1].code
    }

    fn entries(&self) -> [&Counts; 2] {
        self.functions.map(|it| if self.is_paced { &it.rounds } else { &it.entries })
    }

    /// The rate of `counts` for each of `entries`. It costs `price` for each of `amounts`.
    fn rate(
        &self,
        [counts, entries, amounts]: [[&Counts; 2]; 3],
        price: f64,
        is_edited: bool,
    ) -> Rate {
        // Few functions are edited, so it takes less evidence to believe that one of their rates moved.
        let confidence = if self.is_edited() { Confidence::Single } else { Confidence::OneOfMany };
        let runs = |value: &dyn Fn(usize, usize) -> f64| {
            [0, 1].map(|side| self.sides[side].each_run(|run| value(side, run)))
        };
        let whole = runs(&|side, run| amounts[side].at(run) * price);
        // A function that was entered before the phase began is judged by its whole counts.
        let mut costs = match entries.iter().any(|it| it.is_ever_zero()) {
            true => whole.clone(),
            false => {
                runs(&|side, run| whole[side][run] * entries[0].mean() / entries[side].at(run))
            }
        };
        let (more, chance) = difference(&runs(&|side, run| entries[side].at(run)), confidence);
        let [(of_rate, rate_error), (of_whole, whole_error)] =
            [&costs, &whole].map(|it| difference(it, confidence));
        let is_steadier = STEADIER_RATIO * whole_error <= rate_error;
        if more.abs() <= chance && is_steadier && !self.has_paced_phase && !self.is_paced {
            // The schedule varies the entries but not this count, so a rate would only add noise.
            costs = whole;
        } else if more.abs() > chance && !is_edited && !self.has_paced_phase {
            // Entries that were added or lost may be of a cheap kind, which moves a mean although no
            // entry has changed. So unedited code has changed only as far as its whole count has too.
            let excess = of_rate - of_rate.clamp(of_whole.min(0.0), of_whole.max(0.0));
            costs[1].iter_mut().for_each(|cost| *cost -= excess);
        }
        let ((change, error), is_paced) = (difference(&costs, confidence), self.is_paced);
        let [counts, entries] = [counts, entries].map(|pair| pair.map(Counts::mean));
        let (function, is_in_edit) = (self.name.into(), self.is_edited());
        Rate {
            function,
            callee: None,
            counts,
            entries,
            is_paced,
            is_edited,
            is_in_edit,
            costs,
            change,
            error,
        }
    }

    /// The rate of all calls to one callee. If an edit added or removed some, these have a rate of their
    /// own where that varies less, so that the other calls do not drown them.
    fn call_rates(&self, callee: &str) -> Vec<Rate> {
        let all = self.functions.map(|it| it.calls_to(callee));
        let is_edited = self.is_edited() && all[0].sites != all[1].sites;
        let whole = self.call_rate(callee, &all, is_edited);
        if !is_edited {
            return vec![whole];
        }
        let sites = |line| self.functions.map(|it| it.calls_from(callee, |it| it == line).sites);
        let part = |is_kept: bool, is_edited| {
            let is_chosen = |line| sites(line).iter().all_equal() == is_kept;
            self.call_rate(
                callee,
                &self.functions.map(|it| it.calls_from(callee, is_chosen)),
                is_edited,
            )
        };
        // Compilers copy a line when they inline or unroll, so more sites for the same text prove nothing.
        let mut lines =
            self.functions.iter().filter_map(|it| it.callees.get(callee)).flat_map(|it| it.keys());
        let has_new_text = lines.any(|&line| line == UNKNOWN_LINE || sites(line).contains(&0));
        let differing = Rate { counts: whole.counts, ..part(false, has_new_text) };
        if has_new_text && differing.error >= whole.error {
            vec![whole]
        } else {
            vec![differing, part(true, false)]
        }
    }

    fn call_rate(&self, callee: &str, calls: &[Calls; 2], is_edited: bool) -> Rate {
        let (counts, works) =
            (calls.each_ref().map(|it| &it.count), calls.each_ref().map(|it| &it.work));
        let priced = usize::from(counts[1].mean() > 0.0);
        let rate = match self.recursion(callee) {
            Some((outer, price)) => self.rate([counts, outer.each_ref(), counts], price, is_edited),
            // A new site may pass other arguments than the old ones, so its calls have their own cost.
            None if is_edited => self.rate([counts, self.entries(), works], 1.0, true),
            None => {
                let price = works[priced].mean() / counts[priced].mean().max(1.0);
                self.rate([counts, self.entries(), counts], price, false)
            }
        };
        Rate { callee: Some(callee.into()), ..rate }
    }

    /// If `callee` is the function or calls it back: the function's other entries on each side, which alone
    /// can explain its calls, and the cost of one entry of the callee without the recursion.
    fn recursion(&self, callee: &str) -> Option<([Counts; 2], f64)> {
        let callees = self
            .sides
            .map(|side| side.functions.get(callee).filter(|it| it.callees.contains_key(self.name)));
        let latest = callees[1].or(callees[0])?;
        let price = (latest.total() - latest.calls_to(self.name).work.mean())
            / latest.entries.mean().max(1.0);
        let outer = [0, 1].map(|side| {
            let mut entries = self.functions[side].entries.clone();
            callees[side].inspect(|it| entries.add(&it.calls_to(self.name).count, -1.0));
            entries
        });
        Some((outer, price))
    }
}

/// The rates of the functions that both sides have. Callers come before their callees.
pub fn rates(sides: [&Work; 2], clock: &Clock) -> Vec<Rate> {
    let (mut rates, has_paced_phase) = (Vec::new(), clock.sets_length());
    for name in from_the_roots(sides[1]) {
        let [Some(base), Some(new)] = sides.map(|side| side.functions.get(name)) else { continue };
        let is_paced =
            clock.paced.contains(name) && [base, new].iter().all(|it| !it.rounds.is_ever_zero());
        let (pair, own) = (
            Pair { sides, name, functions: [base, new], is_paced, has_paced_phase },
            [&base.own, &new.own],
        );
        rates.push(pair.rate([own, pair.entries(), own], 1.0, pair.is_edited()));
        let callees = BTreeSet::from_iter(base.callees.keys().chain(new.callees.keys()));
        rates.extend(callees.into_iter().flat_map(|callee| pair.call_rates(callee)));
    }
    rates
}

/// The rates that count: those of edited code, and the others that surely changed for a reason of their
/// own. The rest are given too.
pub fn changed(rates: Vec<Rate>, new: &Work) -> (Vec<Rate>, Vec<Rate>) {
    let (mut counted, mut others, mut effects) = (Vec::new(), Vec::new(), BTreeMap::new());
    for rate in rates.into_iter().sorted_by_key(|it| !it.is_edited) {
        if !rate.is_edited
            && rate.is_explained(effects.get(&*rate.function).copied().unwrap_or_default())
        {
            continue;
        } else if rate.is_sure() {
            spread_effect(&rate, new, &mut effects);
        }
        if rate.is_edited || rate.is_sure() { &mut counted } else { &mut others }.push(rate);
    }
    (counted, others)
}

/// Adds what a changed rate of calls does to the entries of the callee, and of all that it calls.
fn spread_effect<'a>(rate: &Rate, new: &'a Work, effects: &mut BTreeMap<&'a str, Effect>) {
    let Some((callee, _)) = rate.callee.as_ref().and_then(|it| new.functions.get_key_value(it))
    else {
        return;
    };
    let scale = if rate.entries.contains(&0.0) { 1.0 } else { rate.entries[1] / rate.entries[0] };
    let mut level = BTreeMap::from([(callee.as_str(), rate.counts[1] - rate.counts[0] * scale)]);
    let mut reached = BTreeSet::new();
    for _ in 0..DEEPEST_EFFECT {
        for (name, added) in std::mem::take(&mut level) {
            let Some(function) = new.functions.get(name).filter(|_| name != rate.function) else {
                continue;
            };
            let (effect, share) =
                (effects.entry(name).or_default(), added / function.entries.mean().max(1.0));
            effect.share += share;
            effect.cost += if reached.insert(name) { rate.change } else { 0.0 };
            for (further, calls) in function.calls().filter(|(further, _)| *further != name) {
                *level.entry(further).or_default() += share * calls.count.mean();
            }
        }
    }
}

/// The functions in reverse postorder, so that each comes after its callers unless it is recursive.
fn from_the_roots(work: &Work) -> Vec<&str> {
    let all = work.functions.keys().map(String::as_str).chain([INTERRUPTS, ROOTS]);
    let (mut pending, mut seen, mut order) =
        (Vec::from_iter(all.map(|it| (it, false))), BTreeSet::new(), Vec::new());
    while let Some((name, is_finished)) = pending.pop() {
        if is_finished {
            order.push(name);
        } else if let Some(function) = work.functions.get(name).filter(|_| seen.insert(name)) {
            pending.push((name, true));
            pending.extend(function.callees.keys().map(|it| (it.as_str(), false)));
        }
    }
    order.reverse();
    order
}
