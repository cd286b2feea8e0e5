//! All that the plugin knows of a file: its code bytes, where functions start, and unwind rules.
//! The host writes it for its own plugin, so it needs no version.

use std::ops::Range;

use crate::bytes::{Decoder, Encoder, Malformed};
use crate::rule::{Entry, Rule};
use crate::section::Section;

/// From `start` up to the next row, the rule with this index holds, or none does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub start: u64,
    pub rule: Option<u32>,
}

/// Where a file's code may be put.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// It was linked for one address.
    #[default]
    Fixed,
    /// A loader chooses the address, as for a shared library.
    Movable,
    /// A loader chooses one for each section, as for a kernel module.
    Unlinked,
}

/// Every list but `rules` is sorted by address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMap {
    pub linkage: Linkage,
    pub sections: Vec<Section>,
    pub function_starts: Vec<u64>,
    /// Functions that may be entered by a jump, and from where: a trap's entry, or nowhere.
    pub jumped_to: Vec<(u64, Entry)>,
    pub rows: Vec<Row>,
    pub rules: Vec<Rule>,
}

impl CodeMap {
    pub fn section_at(&self, address: u64) -> Option<&Section> {
        Some(&self.sections[self.section_index_at(address)?])
    }

    pub fn section_index_at(&self, address: u64) -> Option<usize> {
        let after = self.sections.partition_point(|section| section.address <= address);
        after.checked_sub(1).filter(|&index| address < self.sections[index].end())
    }

    /// The code that leads up to `address`.
    pub fn code_before(&self, address: u64) -> &[u8] {
        let section = self.section_at(address.wrapping_sub(1));
        section.map_or(&[], |section| &section.bytes[..(address - section.address) as usize])
    }

    pub fn function_start(&self, address: u64) -> Option<u64> {
        let after = self.function_starts.partition_point(|&start| start <= address);
        self.function_starts[..after].last().copied()
    }

    /// From the start of the function at `address` to that of the next.
    pub fn function_at(&self, address: u64) -> Range<u64> {
        let after = self.function_starts.partition_point(|&start| start <= address);
        let start = self.function_starts[..after].last().copied().unwrap_or(0);
        start..self.function_starts.get(after).copied().unwrap_or(u64::MAX)
    }

    /// How the function at `address` was entered, given that it has no valid return address.
    pub fn entry_without_call(&self, address: u64) -> Option<Entry> {
        let start = self.function_start(address)?;
        let index = self.jumped_to.binary_search_by_key(&start, |&(start, _)| start).ok()?;
        Some(self.jumped_to[index].1)
    }

    pub fn rule_at(&self, address: u64) -> Option<&Rule> {
        self.rules.get(self.rule_index_at(address)? as usize)
    }

    pub fn rule_index_at(&self, address: u64) -> Option<u32> {
        let after = self.rows.partition_point(|row| row.start <= address);
        self.rows[..after].last()?.rule
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        let mut previous = 0;
        out.unsigned(self.linkage as u8);
        out.list(&self.sections, |out, section| section.encode(out));
        out.list(&self.function_starts, |out, &start| out.delta(&mut previous, start));
        out.list(&self.jumped_to, |out, &(start, entry)| {
            out.delta(&mut previous, start);
            out.unsigned(entry as u8);
        });
        out.list(&self.rows, |out, row| {
            out.delta(&mut previous, row.start);
            out.unsigned(row.rule.map_or(0, |index| index + 1));
        });
        out.list(&self.rules, |out, rule| rule.encode(out));
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(bytes);
        let mut previous = 0;
        Ok(Self {
            linkage: input.one_of(&[Linkage::Fixed, Linkage::Movable, Linkage::Unlinked])?,
            sections: input.list(Section::decode)?,
            function_starts: input.list(|input| input.delta(&mut previous))?,
            jumped_to: input
                .list(|input| Ok((input.delta(&mut previous)?, input.one_of(&Entry::ALL)?)))?,
            rows: input.list(|input| {
                let start = input.delta(&mut previous)?;
                Ok(Row { start, rule: input.unsigned::<u32>()?.checked_sub(1) })
            })?,
            rules: input.list(Rule::decode)?,
        })
    }
}
