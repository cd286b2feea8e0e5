//! Checks what must hold of any profile. A profile that breaks one of these rules shows a fault in
//! qperf, and is refused so that nobody acts on its figures.

use super::profile::Profile;
use super::selection::Selection;
use super::sums::FunctionCost;
use super::view::View;
use crate::support::{Error, grouped};

impl Profile {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let broken = self.views().iter().find_map(broken_share).or_else(|| self.overlong_call());
        broken.map_or(Ok(()), |what| Err(Error::Inconsistent(what)))
    }

    fn overlong_call(&self) -> Option<String> {
        let run = self.raw().contents.summary.filter(|_| self.raw().is_whole())?.instructions;
        let calls = self
            .timings(Selection::Whole)?
            .calls
            .iter()
            .find(|it| it.row.instructions.max > run)?;
        let [longest, run] = [calls.row.instructions.max, run].map(grouped);
        Some(format!(
            "a call of {} has {longest} instructions, and the whole run has {run}",
            calls.function
        ))
    }
}

fn broken_share(view: &View) -> Option<String> {
    let (whole, costs, name) = (view.total(), view.costs(), view.selection.name());
    let own = costs.iter().map(|(_, cost)| cost.own).fold(0, u64::saturating_add);
    if own != whole {
        return Some(format!(
            "the functions add up to {} of the {name}'s {}",
            grouped(own),
            grouped(whole)
        ));
    }
    let is_ordered = |it: &FunctionCost| it.own.max(it.self_cost) <= it.total && it.total <= whole;
    let (function, cost) = costs.iter().find(|(_, cost)| !is_ordered(cost))?;
    let [own, total, whole] = [cost.own, cost.total, whole].map(grouped);
    let function = view.profile.sites.label(*function);
    Some(format!(
        "{function} has an own cost of {own} and a total of {total}, of the {name}'s {whole}"
    ))
}
