//! The call graph of a view with counted stacks: each function's calls to each other function.

use std::collections::BTreeMap;

use qperf_format::recording::Transfer;

use super::counted::Calls;
use super::sites::FunctionId;
use super::view::View;
use crate::model::Site;
use crate::support::StackRow;

/// The calls from one place to one function.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    /// This is zero if the only call began before the view did.
    pub calls: u64,
    /// How many of `calls` were traps, which the caller did not ask for unless they were system calls.
    pub traps: u64,
    /// The cost of the callee and of all that it called, during those calls.
    pub total: u64,
}

impl<'a> View<'a> {
    pub(crate) fn has_calls(&self) -> bool {
        self.profile.counted.is_some() && self.has_entries()
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &'a Calls> {
        let all = self.profile.counted.iter().flat_map(|counted| &counted.calls);
        all.filter(|calls| self.includes(calls.key))
    }

    /// The edges by caller and callee. `place_of` says what part of a calling instruction's site tells
    /// callers apart, such as its function or its line.
    pub(crate) fn call_graph<Place: Copy + Ord + std::hash::Hash>(
        &self,
        place_of: impl Fn(&'a Site) -> Place,
    ) -> BTreeMap<(Place, FunctionId), Edge> {
        let (sites, tree) = (&self.profile.sites, &self.profile.tree);
        let edge_at = |row: StackRow| {
            let callee = sites.get(tree.table.frame(row)).frames[0].function;
            tree.caller(row).map(|caller| (place_of(sites.get(caller)), callee))
        };
        let totals = tree.totals_by(self.totals(), edge_at).into_iter();
        let mut edges = BTreeMap::from_iter(
            totals.map(|(key, total)| (key, Edge { total, ..Edge::default() })),
        );
        for calls in self.calls() {
            let Some(key) = edge_at(calls.key.row()) else { continue };
            let edge = edges.entry(key).or_default();
            edge.calls = edge.calls.saturating_add(calls.count);
            edge.traps = edge
                .traps
                .saturating_add(calls.count * u64::from(calls.transfer == Some(Transfer::Trap)));
        }
        edges
    }
}
