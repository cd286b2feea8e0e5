//! The detail of single functions: the cost of their source lines, and their callers and callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use super::sites::FunctionId;
use super::view::View;
use crate::functions::{find_by_name, no_such_function};
use crate::support::Error;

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

/// A function's caller or callee, with the weight of the stacks that have such a call.
pub struct Neighbour<'a> {
    pub name: &'a str,
    pub weight: u64,
    /// How often the call was made, if that was counted.
    pub calls: Option<u64>,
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

    /// The callers and the callees of the chosen functions, the heaviest first. `is_chosen` is indexed by
    /// function. Calls between two chosen functions are left out, but recursion is not.
    pub(crate) fn callers_and_callees(&self, is_chosen: &[bool]) -> [Vec<Neighbour<'a>>; 2] {
        [true, false].map(|wants_callers| {
            let other_end = |(caller, callee): (FunctionId, FunctionId)| {
                let (own, other) = if wants_callers { (callee, caller) } else { (caller, callee) };
                (is_chosen[own as usize] && (!is_chosen[other as usize] || own == other))
                    .then_some(other)
            };
            let pairs = self.function_pairs(other_end).into_iter().sorted_unstable();
            let neighbours = pairs.map(|(id, (weight, calls))| Neighbour {
                name: self.profile.sites.label(id),
                weight,
                calls,
            });
            neighbours.sorted_by_key(|it| (Reverse(it.weight), it.name)).collect()
        })
    }

    /// Groups the pairs of a caller and a callee, which may be inlined, by `key_of`. Gives the weight
    /// of the stacks with each key, and the number of calls if those were counted.
    pub(crate) fn function_pairs<Key: Eq + Hash>(
        &self,
        key_of: impl Fn((FunctionId, FunctionId)) -> Option<Key> + Copy,
    ) -> FxHashMap<Key, (u64, Option<u64>)> {
        let Profile { sites, tree, .. } = self.profile;
        let innermost = |site| sites.get(site).frames.last().map(|frame| frame.function);
        let keys_at = |row| {
            let own = sites.get(tree.table.frame(row)).frames.iter().map(|frame| frame.function);
            tree.caller(row)
                .and_then(innermost)
                .into_iter()
                .chain(own)
                .tuple_windows()
                .filter_map(key_of)
        };
        let weights = tree.totals_by(self.totals(), keys_at).into_iter();
        let mut pairs =
            FxHashMap::from_iter(weights.map(|(key, weight)| (key, (weight, None::<u64>))));
        for calls in self.calls() {
            if let Some((_, sum)) =
                keys_at(calls.key.row()).next().and_then(|key| pairs.get_mut(&key))
            {
                *sum = Some(sum.unwrap_or(0).saturating_add(calls.count));
            }
        }
        pairs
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
