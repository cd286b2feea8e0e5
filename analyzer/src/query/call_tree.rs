//! A profile's stacks as a tree of sites, with their weights. Every figure that involves callers is
//! worked out on this tree, whether its weights were sampled or counted.

use std::hash::Hash;
use std::sync::OnceLock;

use qperf_format::arch::Mode;
use rustc_hash::FxHashMap;

use crate::model::SiteId;
use crate::support::{ROOT, StackRow, StackTable};
use crate::window::Phase;

/// A stack of the tree, with everything else that it can be selected or grouped by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeKey {
    pub phase: Phase,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// An index into the recording's tasks.
    pub task: Option<u32>,
    pub row: u32,
}

impl TreeKey {
    pub fn row(self) -> StackRow {
        self.row as StackRow
    }
}

pub struct CallTree {
    /// The table's frames are sites.
    pub table: StackTable,
    pub weights: Vec<(TreeKey, u64)>,
    /// The rows depth first, each with the position at which the rows beneath it end.
    order: OnceLock<Vec<(u32, u32)>>,
}

impl CallTree {
    pub fn new(table: StackTable, weights: Vec<(TreeKey, u64)>) -> Self {
        Self { table, weights, order: OnceLock::new() }
    }

    /// The sites of a stack, leaf first.
    pub fn sites_from_leaf(&self, row: StackRow) -> impl Iterator<Item = SiteId> {
        let rows = std::iter::successors(Some(row), |&row| {
            Some(self.table.parent(row)).filter(|&it| it != ROOT)
        });
        rows.map(|row| self.table.frame(row))
    }

    /// The sites of a stack, root first.
    pub fn sites(&self, row: StackRow) -> Vec<SiteId> {
        self.table.path(row).into_iter().map(|row| self.table.frame(row)).collect()
    }

    /// The site that called the code of `row`, if there is one.
    pub fn caller(&self, row: StackRow) -> Option<SiteId> {
        Some(self.table.parent(row)).filter(|&it| it != ROOT).map(|it| self.table.frame(it))
    }

    /// A value for each row, made from that of its parent and from its own site.
    pub fn inherited<T: Copy>(&self, root: T, mut next: impl FnMut(T, SiteId) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.table.rows().end);
        values.push(root);
        for row in self.table.rows() {
            values.push(next(values[self.table.parent(row)], self.table.frame(row)));
        }
        values
    }

    /// For each key that some row has, the weight of the stacks through such a row. A stack counts
    /// once for a key, however often it has that key. `totals` are those of the rows.
    pub fn totals_by<Key: Eq + Hash, Keys: IntoIterator<Item = Key>>(
        &self,
        totals: &[u64],
        mut keys_of: impl FnMut(StackRow) -> Keys,
    ) -> FxHashMap<Key, u64> {
        let (order, mut sums, mut position) =
            (self.order(), FxHashMap::<Key, (u64, u32)>::default(), 1);
        while let Some(&(row, end)) = order.get(position as usize) {
            if totals[row as usize] == 0 {
                position = end;
                continue;
            }
            for key in keys_of(row as StackRow) {
                let (sum, counted_until) = sums.entry(key).or_default();
                if position >= *counted_until {
                    (*sum, *counted_until) = (sum.saturating_add(totals[row as usize]), end);
                }
            }
            position += 1;
        }
        sums.into_iter().map(|(key, (sum, _))| (key, sum)).collect()
    }

    fn order(&self) -> &[(u32, u32)] {
        self.order.get_or_init(|| {
            let sizes = self.table.totals((ROOT..self.table.rows().end).map(|row| (row, 1)));
            let mut order = vec![(ROOT as u32, sizes[ROOT] as u32); sizes.len()];
            // Each row's entry is the position of its next child.
            let mut free = vec![1; sizes.len()];
            for row in self.table.rows() {
                let (parent, size) = (self.table.parent(row), sizes[row] as u32);
                let position = free[parent];
                (free[parent], free[row]) = (position + size, position + 1);
                order[position as usize] = (row as u32, position + size);
            }
            order
        })
    }
}
