//! Weighted stacks of named frames: the content of a folded file, stored in a [`StackTable`].

use std::collections::BTreeMap;

use itertools::Itertools;

use super::stack_table::{ROOT, StackRow, StackTable};
use super::table::{Table, intern};

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    pub names: Table<String>,
    /// The table's frames are indexes into `names`.
    pub table: StackTable,
    /// The weight of each stack, by the row of its innermost frame.
    pub weights: BTreeMap<StackRow, u64>,
}

impl Stacks {
    /// Adds to the weight of the stack with these names, outermost first.
    pub fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a str>, weight: u64) {
        let frames = names.into_iter().map(|name| intern(&mut self.names, name));
        let sum = self.weights.entry(self.table.add(ROOT, frames)).or_default();
        *sum = sum.saturating_add(weight);
    }

    pub fn name(&self, row: StackRow) -> &str {
        &self.names[self.table.frame(row) as usize]
    }

    /// The names from the outermost frame down to `row`.
    pub fn path(&self, row: StackRow) -> Vec<&str> {
        self.table.path(row).into_iter().map(|row| self.name(row)).collect()
    }

    pub fn find(&self, parent: StackRow, name: &str) -> Option<StackRow> {
        self.table.find(parent, self.names.get_index_of(name)? as u32)
    }

    /// The weight of the stack that ends at `row`.
    pub fn weight(&self, row: StackRow) -> u64 {
        self.weights.get(&row).copied().unwrap_or(0)
    }

    /// For each row, the weight of all the stacks that pass through the row or end there.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals = vec![0_u64; self.table.rows().end];
        for row in self.table.rows().rev() {
            let parent = self.table.parent(row);
            totals[row] = totals[row].saturating_add(self.weight(row));
            totals[parent] = totals[parent].saturating_add(totals[row]);
        }
        totals
    }

    /// The root and every other row, each with its depth and followed by its callees. Callees are
    /// ordered by `key`, and then by name.
    pub fn depth_first<Key: Ord>(&self, key: impl Fn(StackRow) -> Key) -> Vec<(StackRow, usize)> {
        let sorted = self.table.rows().sorted_by_key(|&row| (key(row), self.name(row)));
        let mut callees = sorted.into_group_map_by(|&row| self.table.parent(row));
        let (mut visited, mut pending) = (Vec::new(), vec![(ROOT, 0)]);
        while let Some((row, depth)) = pending.pop() {
            visited.push((row, depth));
            let callees = callees.remove(&row).unwrap_or_default();
            pending.extend(callees.into_iter().rev().map(|callee| (callee, depth + 1)));
        }
        visited
    }

    /// Each stack's row and weight, in the order of the lines of a folded file.
    pub fn sorted(&self) -> impl Iterator<Item = (StackRow, u64)> {
        self.weights.clone().into_iter().sorted_by_cached_key(|&(row, _)| self.path(row).join(";"))
    }

    /// Each stack in folded form, such as `main;work`, with its weight.
    pub fn folded(&self) -> BTreeMap<String, u64> {
        self.weights.iter().map(|(&row, &weight)| (self.path(row).join(";"), weight)).collect()
    }

    pub fn from_folded(folded: &BTreeMap<String, u64>) -> Self {
        let mut stacks = Self::default();
        folded.iter().for_each(|(stack, &weight)| stacks.add(stack.split(';'), weight));
        stacks
    }
}

/// The order in which stacks were added makes no difference.
impl PartialEq for Stacks {
    fn eq(&self, other: &Self) -> bool {
        self.folded() == other.folded()
    }
}

impl Eq for Stacks {}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    impl std::ops::Index<&str> for Stacks {
        type Output = u64;

        fn index(&self, folded: &str) -> &u64 {
            &self.weights[&folded.split(';').fold(ROOT, |row, name| self.find(row, name).unwrap())]
        }
    }

    fn stacks(folded: &[(&str, u64)]) -> Stacks {
        let mut stacks = Stacks::default();
        folded.iter().for_each(|&(stack, weight)| stacks.add(stack.split(';'), weight));
        stacks
    }

    #[test]
    fn stacks_share_their_callers_and_add_up() {
        let stacks = stacks(&[("m;b", 2), ("m;a;x", 1), ("m;c", 1), ("m;b", 3), ("m", 4)]);
        let totals = stacks.totals();
        let rows = stacks.depth_first(|row| Reverse(totals[row])).into_iter().skip(1);
        let mut rows =
            rows.map(|(row, depth)| format!("{depth}{}{}", stacks.name(row), totals[row]));
        assert_eq!(rows.join(" "), "1m11 2b5 2a1 3x1 2c1");
        assert_eq!((totals[ROOT], stacks["m;b"]), (11, 5));
    }

    #[test]
    fn order_and_equality_are_those_of_the_folded_form() {
        let stacks = stacks(&[("a;b", 1), ("a b", 2), ("a", 0)]);
        assert_eq!(stacks.sorted().map(|(_, weight)| weight).collect_vec(), [0, 2, 1]);
        assert_eq!(Stacks::from_folded(&stacks.folded()), stacks);
    }
}
