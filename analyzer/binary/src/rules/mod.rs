//! Flattens everything that says how to unwind an ELF's code into the plugin's code map.
//!
//! In order of trust: Linux's ORC tables, DWARF call frame information (CFI), and rules derived
//! from the instructions. The last also replace CFI that contradicts the code.

mod backward;
mod cfi;
mod derive;
mod forward;
mod orc;
mod survey;

use std::ops::Range;

use indexmap::IndexSet;
use qperf_format::code_map::{CodeMap, Row};
use qperf_format::rule::Rule;
use rustc_hash::FxBuildHasher;

use crate::elf::Binary;

#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    rule: u32,
}

/// The rules from one source. Once finished, its spans are sorted and do not overlap.
#[derive(Default)]
struct Layer {
    spans: Vec<Span>,
    rules: IndexSet<Rule, FxBuildHasher>,
}

impl Layer {
    fn push(&mut self, start: u64, end: u64, rule: Rule) {
        let rule = self.rules.insert_full(rule).0 as u32;
        match self.spans.last_mut() {
            Some(last) if last.end == start && last.rule == rule => last.end = end,
            _ if start < end => self.spans.push(Span { start, end, rule }),
            _ => {}
        }
    }

    fn finish(mut self) -> Self {
        self.spans.sort_by_key(|span| span.start);
        let mut covered = 0;
        self.spans.retain_mut(|span| {
            span.start = span.start.max(covered);
            covered = covered.max(span.end);
            span.start < span.end
        });
        self
    }

    fn at(&self, address: u64) -> Option<&Rule> {
        self.find(&self.spans, address)
    }

    /// A faster `at` for addresses in this range.
    fn within<'a>(&'a self, range: &Range<u64>) -> impl Fn(u64) -> Option<&'a Rule> + use<'a> {
        let spans = &self.spans[self.spans.partition_point(|span| span.end <= range.start)..];
        let spans = &spans[..spans.partition_point(|span| span.start < range.end)];
        move |address| self.find(spans, address)
    }

    fn find(&self, spans: &[Span], address: u64) -> Option<&Rule> {
        let after = spans.partition_point(|span| span.start <= address);
        let span = spans[..after].last().filter(|span| address < span.end)?;
        Some(&self.rules[span.rule as usize])
    }

    /// Adds the parts of `lower` that this layer does not cover.
    fn over(mut self, lower: &Self) -> Self {
        let renumbered: Vec<_> =
            lower.rules.iter().map(|&rule| self.rules.insert_full(rule).0).collect();
        let upper = self.spans.clone();
        let mut next = 0;
        for span in &lower.spans {
            let (mut start, rule) = (span.start, renumbered[span.rule as usize] as u32);
            while start < span.end {
                next += upper[next..].iter().take_while(|above| above.end <= start).count();
                let (gap_end, resume) =
                    upper.get(next).map_or((span.end, span.end), |s| (s.start, s.end));
                if start < gap_end {
                    self.spans.push(Span { start, end: gap_end.min(span.end), rule });
                }
                start = resume;
            }
        }
        self.finish()
    }
}

pub fn code_map(binary: &Binary) -> CodeMap {
    let symbols = binary.symbols();
    let function_starts = symbols.symbols.iter().map(|symbol| symbol.start).collect();
    let mut map = CodeMap { sections: binary.sections(), function_starts, ..CodeMap::default() };
    let orc = orc::rules(binary, &map);
    let cfi = cfi::rules(binary, &map, &orc);
    let survey = survey::Survey::new(binary.arch(), &map, &symbols, &orc, &cfi);
    let derived = derive::rules(binary, &symbols, &survey, &cfi.layer);
    map.jumped_to = survey.jumped_to;
    let Layer { spans, rules } = orc.over(&derived).over(&cfi.layer);
    for (index, span) in spans.iter().enumerate() {
        map.rows.push(Row { start: span.start, rule: Some(span.rule) });
        if spans.get(index + 1).is_none_or(|next| next.start != span.end) {
            map.rows.push(Row { start: span.end, rule: None });
        }
    }
    map.rules = rules.into_iter().collect();
    map
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use qperf_format::rule::{Entry, Value};

    use super::*;

    fn layer(spans: &[(u64, u64)], register: u8) -> Layer {
        let mut layer = Layer::default();
        for (&(start, length), offset) in spans.iter().zip(0..) {
            let rule = Rule { sp: Some(Value::sum(register, offset)), ..Rule::blank(Entry::Call) };
            layer.push(start, start + length, rule);
        }
        layer.finish()
    }

    proptest! {
        #[test]
        fn the_upper_layer_wins_and_the_lower_fills_its_gaps(
            upper in vec((0..60_u64, 0..9_u64), 0..6),
            lower in vec((0..60_u64, 0..20_u64), 0..6),
        ) {
            let (above, below) = (layer(&upper, 1), layer(&lower, 2));
            let both = layer(&upper, 1).over(&below);
            for address in 0..80 {
                prop_assert_eq!(both.at(address), above.at(address).or(below.at(address)));
            }
        }
    }
}
