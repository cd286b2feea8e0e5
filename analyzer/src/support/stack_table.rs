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
