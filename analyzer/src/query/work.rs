//! The *work* of a view with counted stacks, by function: what is left of it without the waiting.

use std::collections::BTreeMap;

use qperf_format::event::EventKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::FunctionId;
use super::view::View;
use crate::model::{Entrance, SiteId};
use crate::support::{ROOT, StackRow};

/// A function's outermost loop is passed over unless it makes this many rounds for each entry.
const FEWEST_ROUNDS: f64 = 4.0;

/// Where calls come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    /// An instruction that calls.
    Site(SiteId),
    /// Interrupts and faults. Where one lands is not the doing of the code that was running.
    Interrupts,
    /// The starts of tasks, and traps from code that no ELF holds.
    Roots,
}

#[derive(Default)]
pub struct FunctionWork {
    pub entries: f64,
    pub own: u64,
    /// The rounds of the function's outermost loop.
    pub rounds: f64,
}

#[derive(Default)]
pub struct CallWork {
    pub calls: f64,
    /// The work of the callee and of all that it called, without the interrupts that landed there.
    pub work: u64,
}

impl View<'_> {
    /// The part of [`total`](Self::total) that only waited, by spinning, polling or idling. It is known
    /// only for instructions that were counted with their stacks.
    pub fn waiting(&self) -> Option<u64> {
        self.knows_waiting()
            .then(|| self.work_by_row().map(|(_, _, waiting)| waiting).fold(0, u64::saturating_add))
    }

    /// The functions whose own instructions waited, each with how many did.
    pub(crate) fn waiting_by_function(&self) -> FxHashMap<FunctionId, u64> {
        let mut sums = FxHashMap::<_, u64>::default();
        for (row, _, waiting) in self.work_by_row().filter(|it| it.2 > 0) {
            let sum = sums.entry(self.function_at(row)).or_default();
            *sum = sum.saturating_add(waiting);
        }
        sums
    }

    /// The same by the function that has the loop, which is the outermost caller that waited too.
    pub(crate) fn waiting_by_loop(&self) -> Vec<(FunctionId, u64)> {
        let table = &self.profile.tree.table;
        let waited = Vec::from_iter(self.work_by_row().filter(|it| it.2 > 0));
        let call = |row| (table.parent(row), self.function_at(row));
        let waiting_calls = FxHashSet::from_iter(waited.iter().map(|it| call(it.0)));
        let owner = |row| {
            let callers = std::iter::successors(Some(row), |&it| {
                Some(table.parent(it)).filter(|&it| it != ROOT)
            });
            let waiting = callers.take_while(|&it| waiting_calls.contains(&call(it)));
            self.function_at(waiting.last().unwrap_or(row))
        };
        waited.iter().map(|&(row, _, waiting)| (owner(row), waiting)).collect()
    }

    /// The work of each function, and that of the calls from each origin to each function.
    pub(crate) fn work(
        &self,
    ) -> (BTreeMap<FunctionId, FunctionWork>, BTreeMap<(Origin, FunctionId), CallWork>) {
        let (mut functions, mut edges) =
            (BTreeMap::<_, FunctionWork>::new(), FxHashMap::<_, CallWork>::default());
        let (table, Some(counted)) = (&self.profile.tree.table, &self.profile.counted) else {
            return Default::default();
        };
        let traps = counted.calls.iter().filter_map(|calls| {
            let origin = match calls.entrance {
                Entrance::Call => return None,
                Entrance::Interrupt => Origin::Interrupts,
                Entrance::Root => Origin::Roots,
            };
            Some(((table.parent(calls.key.row()), self.function_at(calls.key.row())), origin))
        });
        let traps = FxHashMap::from_iter(traps);
        let edge_at = |row| {
            let (parent, callee) = (table.parent(row), self.function_at(row));
            let caller = self.profile.tree.caller(row).map_or(Origin::Roots, Origin::Site);
            (traps.get(&(parent, callee)).copied().unwrap_or(caller), callee)
        };
        let mut totals = vec![0_u64; table.rows().end];
        for (row, work, _) in self.work_by_row() {
            let own = &mut functions.entry(self.function_at(row)).or_default().own;
            (*own, totals[row]) = (own.saturating_add(work), totals[row].saturating_add(work));
        }
        for row in table.rows().rev() {
            if totals[row] > 0 {
                let (edge, parent) = (edge_at(row), table.parent(row));
                let work = &mut edges.entry(edge).or_default().work;
                *work = work.saturating_add(totals[row]);
                if matches!(edge.0, Origin::Site(_)) {
                    totals[parent] = totals[parent].saturating_add(totals[row]);
                }
            }
        }
        for calls in self.calls() {
            let (key, count) = (edge_at(calls.key.row()), calls.count as f64 - calls.waiting);
            edges.entry(key).or_default().calls += count;
            functions.entry(key.1).or_default().entries += count;
        }
        let mut loops = BTreeMap::<_, f64>::new();
        for (&(phase, number, header), rounds) in &counted.rounds {
            let function = self.profile.sites.get(header).frames[0].function;
            *loops.entry((function, number)).or_default() +=
                if self.selection.includes(phase) { *rounds } else { 0.0 };
        }
        for ((function, _), rounds) in loops.into_iter().rev() {
            let function = functions
                .get_mut(&function)
                .filter(|it| rounds >= FEWEST_ROUNDS * it.entries.max(1.0));
            function.into_iter().for_each(|it| it.rounds = rounds);
        }
        (functions, edges.into_iter().collect())
    }

    fn knows_waiting(&self) -> bool {
        self.profile.counted.is_some() && self.profile.event().kind == EventKind::Instructions
    }

    /// Each of the view's stacks, with its work and its waiting.
    pub(crate) fn work_by_row(&self) -> impl Iterator<Item = (StackRow, u64, u64)> {
        let waiting = self.profile.counted.iter().flat_map(|counted| &counted.waiting);
        let weights =
            self.profile.tree.weights.iter().zip(waiting).filter(|(it, _)| self.includes(it.0));
        weights.map(|(&(key, weight), waiting)| {
            let waiting = weight.min(waiting.round() as u64);
            (key.row(), weight - waiting, waiting)
        })
    }

    fn function_at(&self, row: StackRow) -> FunctionId {
        self.profile.sites.get(self.profile.tree.table.frame(row)).frames[0].function
    }
}
