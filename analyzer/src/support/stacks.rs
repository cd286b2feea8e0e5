//! Weighted stacks of named frames: the content of a folded file, stored in a [`StackTable`].

use std::collections::BTreeMap;

use itertools::Itertools;

use super::stack_table::{ROOT, StackRow, StackTable};
use super::table::{Table, intern};

/// The pseudo-frame that stands for all the calls of a frame that were too small to keep.
pub const OTHER: &str = "[other]";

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
        self.table.totals(self.weights.iter().map(|(&row, &weight)| (row, weight)))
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

    /// The sorted lines of a folded file. A frame that is not `is_shown` gives its weight to its caller.
    pub fn folded_text(&self, is_shown: impl Fn(StackRow) -> bool) -> String {
        let (totals, mut weights) = (self.totals(), vec![None; self.table.rows().end]);
        self.weights.iter().for_each(|(&row, &weight)| weights[row] = Some(weight));
        // Each frame stands twice among its siblings: as a line's end, and as the start of longer lines.
        let mut steps = vec![Vec::new(); weights.len()];
        for row in self.table.rows() {
            let parent = self.table.parent(row);
            match is_shown(row) {
                true => steps[parent].extend([(row as u32, false), (row as u32, true)]),
                false => *weights[parent].get_or_insert(0) += totals[row],
            }
        }
        let spelling = |(row, goes_on): (u32, bool)| {
            self.name(row as StackRow).bytes().chain(goes_on.then_some(b';'))
        };
        let (mut text, mut path, mut pending) =
            (String::new(), String::new(), vec![(ROOT, true, 0)]);
        while let Some((row, goes_on, length)) = pending.pop() {
            path.truncate(length);
            path.extend(
                (row != ROOT)
                    .then(|| [self.name(row), if goes_on { ";" } else { " " }])
                    .into_iter()
                    .flatten(),
            );
            if goes_on {
                steps[row].sort_unstable_by(|&a, &b| spelling(b).cmp(spelling(a)));
                pending.extend(
                    steps[row].iter().map(|&(row, goes_on)| (row as StackRow, goes_on, path.len())),
                );
            } else if let Some(weight) = weights[row] {
                text.extend([&path, &weight.to_string(), "\n"]);
            }
        }
        text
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
        let mut rows = vec![Some(ROOT)];
        for row in self.table.rows() {
            rows.push(
                rows[self.table.parent(row)].and_then(|parent| other.find(parent, self.name(row))),
            );
        }
        let is_in_other = |(&row, weight): (&StackRow, _)| {
            rows[row].and_then(|it| other.weights.get(&it)) == Some(weight)
        };
        self.weights.len() == other.weights.len() && self.weights.iter().all(is_in_other)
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
