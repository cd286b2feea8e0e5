//! All that the plugin knows of an ELF: its code bytes, where functions start, and unwind rules.
//! The host writes it for its own plugin, so it needs no version.

use crate::bytes::{Decoder, Encoder, Malformed};
use crate::rule::{Entry, Rule};

/// A stretch of executable bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// Where it was linked.
    pub address: u64,
    /// Where a loader puts it, which differs in a higher-half kernel.
    pub load_address: u64,
    pub bytes: Vec<u8>,
}

impl Section {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes.len() as u64)
    }
}

/// From `start` up to the next row, the rule with this index holds, or none does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub start: u64,
    pub rule: Option<u32>,
}

/// Every list but `rules` is sorted by address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMap {
    pub sections: Vec<Section>,
    pub function_starts: Vec<u64>,
    /// Functions that may be entered by a jump, and from where: a trap's entry, or nowhere.
    pub jumped_to: Vec<(u64, Entry)>,
    pub rows: Vec<Row>,
    pub rules: Vec<Rule>,
}

impl CodeMap {
    pub fn section_at(&self, address: u64) -> Option<&Section> {
        let after = self.sections.partition_point(|section| section.address <= address);
        self.sections[..after].last().filter(|section| address < section.end())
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
        out.list(&self.sections, |out, section| {
            out.unsigned(section.address);
            out.unsigned(section.load_address);
            out.bytes(&section.bytes);
        });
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
            sections: input.list(|input| {
                Ok(Section {
                    address: input.unsigned()?,
                    load_address: input.unsigned()?,
                    bytes: input.bytes()?.to_vec(),
                })
            })?,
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
