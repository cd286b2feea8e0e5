//! Stacks as a table of (parent, frame) rows. A row stands for the stack that leads from the root to
//! that row, so stacks share their callers, and the table is also their call tree.

use super::table::{Table, insert};

/// Rows count from 1, and each row comes after its parent.
pub type StackRow = usize;
/// The empty stack, which is the parent of every outermost frame.
pub const ROOT: StackRow = 0;

/// The (parent, frame) rows. A frame is an index into a separate table, such as one of names.
#[derive(Clone, Debug, Default)]
pub struct StackTable(Table<(u32, u32)>);

impl StackTable {
    /// An empty table with room for this many rows, since growing a large one takes long.
    pub fn with_capacity(rows: usize) -> Self {
        Self(Table::with_capacity_and_hasher(rows, Default::default()))
    }

    /// The row of the stack `parent` with `frames` on top, outermost first. Missing rows are added.
    pub fn add(&mut self, parent: StackRow, frames: impl IntoIterator<Item = u32>) -> StackRow {
        let push = |parent, frame| insert(&mut self.0, (parent, frame)) + 1;
        frames.into_iter().fold(parent as u32, push) as StackRow
    }

    pub fn find(&self, parent: StackRow, frame: u32) -> Option<StackRow> {
        Some(self.0.get_index_of(&(parent as u32, frame))? + 1)
    }

    /// Every row but the root.
    pub fn rows(&self) -> std::ops::Range<StackRow> {
        1..self.0.len() + 1
    }

    pub fn parent(&self, row: StackRow) -> StackRow {
        self.0[row - 1].0 as StackRow
    }

    pub fn frame(&self, row: StackRow) -> u32 {
        self.0[row - 1].1
    }

    /// For each row, the sum of the `weights` whose stacks pass through it or end there.
    pub fn totals(&self, weights: impl Iterator<Item = (StackRow, u64)>) -> Vec<u64> {
        let mut totals = vec![0_u64; self.rows().end];
        weights.for_each(|(row, weight)| totals[row] = totals[row].saturating_add(weight));
        for row in self.rows().rev() {
            let parent = self.parent(row);
            totals[parent] = totals[parent].saturating_add(totals[row]);
        }
        totals
    }

    /// Copies the stack `row` into another table, and returns its row there. `add` copies one row,
    /// given its parent's copy. `copies` remembers the rows that were copied, and starts out empty.
    pub fn copy(
        &self,
        row: StackRow,
        copies: &mut Vec<u32>,
        mut add: impl FnMut(StackRow, StackRow) -> StackRow,
    ) -> StackRow {
        copies.resize(self.rows().end, ROOT as u32);
        let (mut missing, mut above) = (Vec::new(), row);
        while above != ROOT && copies[above] == ROOT as u32 {
            missing.push(above);
            above = self.parent(above);
        }
        for row in missing.into_iter().rev() {
            copies[row] = add(copies[self.parent(row)] as StackRow, row) as u32;
        }
        copies[row] as StackRow
    }

    /// The rows from the outermost frame down to `row`.
    pub fn path(&self, mut row: StackRow) -> Vec<StackRow> {
        let mut path = Vec::new();
        while row != ROOT {
            path.push(row);
            row = self.parent(row);
        }
        path.reverse();
        path
    }
}
