//! What goes on inside a function and next to it: its lines, its callers and its callees.

use std::cmp::Reverse;
use std::collections::BTreeMap;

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
    /// Its cost where the function is inlined into another.
    pub inlined: u64,
    /// How much of both is in each function that is inlined at the line.
    inner: BTreeMap<FunctionId, u64>,
}

/// Each with the weight of the samples that have that call, the heaviest first.
pub struct Neighbours<'a> {
    pub callers: Vec<(&'a str, u64)>,
    pub callees: Vec<(&'a str, u64)>,
}

impl LineCost {
    /// The function that is inlined at the line, and costs most there.
    pub fn heaviest_inner(&self) -> Option<FunctionId> {
        self.inner.iter().max_by_key(|it| it.1).map(|it| *it.0)
    }
}

impl<'a> View<'a> {
    /// Counted if the view is.
    pub(crate) fn line_costs(&self) -> FxHashMap<FunctionId, BTreeMap<Line, LineCost>> {
        let mut functions = FxHashMap::<_, BTreeMap<_, LineCost>>::default();
        for (site, weight) in self.leaves().filter(|&(_, weight)| weight > 0) {
            for (depth, frame) in site.frames.iter().enumerate() {
                let recurs = site.frames[..depth].iter().any(|it| it.function == frame.function);
                let Some(line) = frame.source.filter(|_| !recurs) else { continue };
                let cost = functions.entry(frame.function).or_default().entry(line).or_default();
                *(if depth == 0 { &mut cost.own } else { &mut cost.inlined }) += weight;
                if let Some(inner) = site.frames.get(depth + 1) {
                    *cost.inner.entry(inner.function).or_default() += weight;
                }
            }
        }
        functions
    }

    /// `is_chosen` has an entry for each function. Calls between two chosen functions are left out.
    pub(crate) fn neighbours(&self, is_chosen: &[bool]) -> Neighbours<'a> {
        let mut weights = [FxHashMap::<_, u64>::default(), FxHashMap::default()];
        for &(key, amount) in &self.samples {
            let path = Vec::from_iter(self.profile.frames(key.stack).map(|frame| frame.function));
            for (weights, (near, far)) in weights.iter_mut().zip([(1, 0), (0, 1)]) {
                let is_edge = |call: &&[FunctionId]| {
                    is_chosen[call[near] as usize]
                        && (!is_chosen[call[far] as usize] || call[0] == call[1])
                };
                let mut found =
                    Vec::from_iter(path.windows(2).filter(is_edge).map(|call| call[far]));
                found.sort_unstable();
                found.dedup();
                found.into_iter().for_each(|it| *weights.entry(it).or_default() += amount.weight);
            }
        }
        let [callers, callees] = weights.map(|weights| {
            let named =
                weights.into_iter().map(|(id, weight)| (self.profile.sites.label(id), weight));
            let mut named = Vec::from_iter(named);
            named.sort_by_key(|&(name, weight)| (Reverse(weight), name));
            named
        });
        Neighbours { callers, callees }
    }
}

impl Profile {
    /// The function that a user means by a name, by the end of a path, or by another of its symbols.
    pub(crate) fn find_function(&self, wanted: &str) -> Result<FunctionId, Error> {
        let (sites, mut ids) = (&self.sites, 0..self.sites.function_count() as FunctionId);
        let found = find_by_name(wanted, ids.clone().map(|id| sites.full_name(id)));
        let id = match found {
            Ok(name) => ids.find(|&id| sites.full_name(id) == name),
            Err(_) => ids.find(|&id| sites.aliases(id).iter().any(|alias| alias == wanted)),
        };
        id.ok_or_else(|| no_such_function(wanted, &found.err().unwrap_or_default()))
    }
}
