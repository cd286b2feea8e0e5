//! The detail of single functions: the cost of their source lines, and their callers and callees.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use super::sites::FunctionId;
use super::view::View;
use crate::functions::{find_by_name, no_such_function};
use crate::support::{Error, heaviest_first};

/// A file's index, and a line in it.
type Line = (u32, u32);

/// What the instructions of one line cost, without those of the functions that it calls.
#[derive(Default)]
pub struct LineCost {
    /// The line's part of the function's own cost.
    pub own: u64,
    /// The line's cost in the copies of the function that are inlined into others.
    pub inlined: u64,
    /// How much of `own` and `inlined` is spent in each function that is inlined at the line.
    inner: BTreeMap<FunctionId, u64>,
}

impl LineCost {
    /// The function that is inlined at the line, and costs most there.
    pub fn heaviest_inner(&self) -> Option<FunctionId> {
        self.inner.iter().max_by_key(|it| it.1).map(|it| *it.0)
    }
}

impl<'a> View<'a> {
    /// The cost of each function's lines. The costs are exact if the view has exact counts.
    pub(crate) fn line_costs(&self) -> FxHashMap<FunctionId, BTreeMap<Line, LineCost>> {
        let mut functions = FxHashMap::<_, BTreeMap<_, LineCost>>::default();
        for (site, weight) in self.leaves().filter(|&(_, weight)| weight > 0) {
            for (depth, frame) in site.frames.iter().enumerate() {
                let recurs = site.frames[..depth].iter().any(|it| it.function == frame.function);
                let (Some(line), false) = (frame.source, recurs) else { continue };
                let cost = functions.entry(frame.function).or_default().entry(line).or_default();
                *(if depth == 0 { &mut cost.own } else { &mut cost.inlined }) += weight;
                if let Some(inner) = site.frames.get(depth + 1) {
                    *cost.inner.entry(inner.function).or_default() += weight;
                }
            }
        }
        functions
    }

    /// The callers and the callees of the chosen functions, each with the weight of the samples that
    /// have such a call, the heaviest first. `is_chosen` is indexed by function. Calls between
    /// two chosen functions are left out, but recursion is not.
    pub(crate) fn callers_and_callees(&self, is_chosen: &[bool]) -> [Vec<(&'a str, u64)>; 2] {
        let profile = self.profile;
        [true, false].map(|wants_callers| {
            let other_end = |(caller, callee): (FunctionId, FunctionId)| {
                let (own, other) = if wants_callers { (callee, caller) } else { (caller, callee) };
                (is_chosen[own as usize] && (!is_chosen[other as usize] || own == other))
                    .then(|| (profile.sites.label(other), other))
            };
            let weights = self.samples.iter().flat_map(|&(key, amount)| {
                let others = profile.functions(key.stack).tuple_windows().filter_map(other_end);
                others.unique().map(move |other| (other, amount.weight))
            });
            heaviest_first(weights).into_iter().map(|((name, _), weight)| (name, weight)).collect()
        })
    }
}

impl Profile {
    /// The function that a user means by a name, by the end of a path, or by another of its symbols.
    pub(crate) fn find_function(&self, wanted: &str) -> Result<FunctionId, Error> {
        let (sites, mut ids) = (&self.sites, self.sites.functions());
        let found = find_by_name(wanted, ids.clone().map(|id| sites.full_name(id)));
        let id = match found {
            Ok(name) => ids.find(|&id| sites.full_name(id) == name),
            Err(_) => ids.find(|&id| sites.aliases(id).iter().any(|alias| alias == wanted)),
        };
        id.ok_or_else(|| no_such_function(wanted, &found.err().unwrap_or_default()))
    }
}
