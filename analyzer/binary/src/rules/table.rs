//! A table of unwind rules by address, whose gaps can be filled from the table of another source.

use std::ops::Range;

use indexmap::IndexSet;
use qperf_format::code_map::Row;
use qperf_format::rule::Rule;
use rustc_hash::FxBuildHasher;

/// The addresses at which one rule applies.
#[derive(Clone, Copy)]
struct Extent {
    start: u64,
    end: u64,
    /// An index into the table's `rules`.
    rule: u32,
}

/// The rules from one source. After `finish`, the extents are sorted and do not overlap.
#[derive(Default)]
pub struct RuleTable {
    extents: Vec<Extent>,
    rules: IndexSet<Rule, FxBuildHasher>,
}

/// The rules that a toolchain has stated in a section of the file.
#[derive(Default)]
pub struct StatedRules {
    pub table: RuleTable,
    /// Where each described function starts and ends, which helps when symbols are stripped.
    pub boundaries: Vec<u64>,
}

impl RuleTable {
    pub fn push(&mut self, start: u64, end: u64, rule: Rule) {
        let rule = self.rules.insert_full(rule).0 as u32;
        match self.extents.last_mut() {
            Some(last) if last.end == start && last.rule == rule => last.end = end,
            _ if start < end => self.extents.push(Extent { start, end, rule }),
            _ => {}
        }
    }

    /// Sorts the extents. Where two overlap, the extent that starts first wins.
    pub fn finish(mut self) -> Self {
        self.extents.sort_by_key(|extent| extent.start);
        let mut covered = 0;
        self.extents.retain_mut(|extent| {
            extent.start = extent.start.max(covered);
            covered = covered.max(extent.end);
            extent.start < extent.end
        });
        self
    }

    pub fn at(&self, address: u64) -> Option<&Rule> {
        self.find(&self.extents, address)
    }

    /// A faster `at` for addresses in this range.
    pub fn within<'a>(&'a self, range: &Range<u64>) -> impl Fn(u64) -> Option<&'a Rule> + use<'a> {
        let extents =
            &self.extents[self.extents.partition_point(|extent| extent.end <= range.start)..];
        let extents = &extents[..extents.partition_point(|extent| extent.start < range.end)];
        move |address| self.find(extents, address)
    }

    fn find(&self, extents: &[Extent], address: u64) -> Option<&Rule> {
        let after = extents.partition_point(|extent| extent.start <= address);
        let extent = extents[..after].last().filter(|extent| address < extent.end)?;
        Some(&self.rules[extent.rule as usize])
    }

    /// Fills the gaps in this table from `lower`.
    pub fn over(mut self, lower: &Self) -> Self {
        let renumbered: Vec<_> =
            lower.rules.iter().map(|&rule| self.rules.insert_full(rule).0).collect();
        let upper = self.extents.clone();
        let mut next = 0;
        for extent in &lower.extents {
            let (mut start, rule) = (extent.start, renumbered[extent.rule as usize] as u32);
            while start < extent.end {
                next += upper[next..].iter().take_while(|above| above.end <= start).count();
                let (gap_end, resume) =
                    upper.get(next).map_or((extent.end, extent.end), |s| (s.start, s.end));
                if start < gap_end {
                    self.extents.push(Extent { start, end: gap_end.min(extent.end), rule });
                }
                start = resume;
            }
        }
        self.finish()
    }

    /// The table as the plugin reads it, in which a row without a rule starts each gap.
    pub fn into_rows(self) -> (Vec<Row>, Vec<Rule>) {
        let mut rows = Vec::new();
        for (index, extent) in self.extents.iter().enumerate() {
            rows.push(Row { start: extent.start, rule: Some(extent.rule) });
            if self.extents.get(index + 1).is_none_or(|next| next.start != extent.end) {
                rows.push(Row { start: extent.end, rule: None });
            }
        }
        (rows, self.rules.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use qperf_format::rule::{Entry, Value};

    use super::*;

    fn table(extents: &[(u64, u64)], register: u8) -> RuleTable {
        let mut table = RuleTable::default();
        for (&(start, length), offset) in extents.iter().zip(0..) {
            let rule = Rule { sp: Some(Value::sum(register, offset)), ..Rule::blank(Entry::Call) };
            table.push(start, start + length, rule);
        }
        table.finish()
    }

    proptest! {
        #[test]
        fn the_upper_table_wins_and_the_lower_fills_its_gaps(
            upper in vec((0..60_u64, 0..9_u64), 0..6),
            lower in vec((0..60_u64, 0..20_u64), 0..6),
        ) {
            let (above, below) = (table(&upper, 1), table(&lower, 2));
            let both = table(&upper, 1).over(&below);
            for address in 0..80 {
                prop_assert_eq!(both.at(address), above.at(address).or(below.at(address)));
            }
        }
    }
}
