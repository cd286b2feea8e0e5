//! The code map, which is all that the plugin knows of a file: its code bytes, where functions
//! start, and unwind rules. The harness writes it for its own plugin, so it needs no version.
//!
//! A helper is code that a compiler shares between functions, such as an outlined fragment.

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

/// Who chooses the address of a file's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// The linker chose the address.
    #[default]
    Fixed,
    /// A loader chooses the address, as for a shared library.
    Movable,
    /// A loader chooses an address for each section, as for a kernel module.
    Unlinked,
}

/// The function at a file's entry point. If that is compiled code, it saves whatever the loader
/// left as though it were a return address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryPoint {
    pub function: Range<u64>,
    /// Whether the file's own code also calls the function.
    pub is_called: bool,
}

/// The function at a call's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callee {
    pub start: u64,
    /// Whether the function may end in a tail call.
    pub may_leave: bool,
}

/// A way in which a compiler's helper comes to run with a certain return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HelperUse {
    pub returns_to: u64,
    pub helper: u64,
    /// The instruction that leads to the helper, in the function that it serves.
    pub site: u64,
    /// Whether `site` is the call before `returns_to`, or else a jump in the function so called.
    pub is_call: bool,
}

/// Every list but `rules` is sorted by address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMap {
    pub linkage: Linkage,
    pub sections: Vec<Section>,
    pub function_starts: Vec<u64>,
    /// The starts of uncalled functions that look like trap entry code or like a stack's root.
    pub jumped_to: Vec<(u64, Entry)>,
    pub entry_point: Option<EntryPoint>,
    /// The callee of each call that ends a function, by return address: the next function's start.
    pub last_calls: Vec<(u64, Callee)>,
    pub helper_uses: Vec<HelperUse>,
    /// The instructions with which functions end in a jump to a helper.
    pub helper_jumps: Vec<u64>,
    /// Whether the file has trap handlers from which the rules may not reach the interrupted code.
    pub may_hide_traps: bool,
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

    /// The addresses from the start of the function at `address` to the start of the next.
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

    /// Whether a return address that is the function start `entry` can come from a call that led to
    /// `callee`, which is `None` in another file. If not, a kernel put it on a new task's stack.
    pub fn may_return_to_entry(&self, entry: u64, callee: Option<u64>) -> bool {
        let callee = callee.and_then(|address| self.function_start(address));
        let call = self.last_calls.binary_search_by_key(&entry, |&(address, _)| address);
        match call.map(|index| self.last_calls[index].1) {
            Ok(called) if Some(called.start) == callee => true,
            Ok(Callee { may_leave: false, .. }) => false,
            _ => callee != Some(entry),
        }
    }

    /// If the code at `address` is a helper's, how it came to run with this return address.
    pub fn helper_use(&self, address: u64, returns_to: u64) -> Option<&HelperUse> {
        let uses =
            &self.helper_uses[self.helper_uses.partition_point(|it| it.returns_to < returns_to)..];
        let uses = &uses[..uses.partition_point(|it| it.returns_to == returns_to)];
        // One helper may run on into the next.
        let nearest = uses.iter().rfind(|it| it.helper <= address).or(uses.first())?;
        self.rule_at(address)?.is_helper.then_some(nearest)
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
        out.list(self.entry_point.as_slice(), |out, EntryPoint { function, is_called }| {
            [function.start, function.end].into_iter().for_each(|address| out.unsigned(address));
            out.unsigned(*is_called);
        });
        out.list(&self.last_calls, |out, &(address, callee)| {
            out.delta(&mut previous, address);
            out.unsigned(callee.start);
            out.unsigned(callee.may_leave);
        });
        out.list(&self.helper_uses, |out, it| {
            for address in [it.returns_to, it.helper, it.site] {
                out.delta(&mut previous, address);
            }
            out.unsigned(it.is_call);
        });
        out.list(&self.helper_jumps, |out, &site| out.delta(&mut previous, site));
        out.unsigned(self.may_hide_traps);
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
            entry_point: input
                .list(|input| {
                    let function = input.unsigned()?..input.unsigned()?;
                    Ok(EntryPoint { function, is_called: input.flag()? })
                })?
                .pop(),
            last_calls: input.list(|input| {
                let address = input.delta(&mut previous)?;
                Ok((address, Callee { start: input.unsigned()?, may_leave: input.flag()? }))
            })?,
            helper_uses: input.list(|input| {
                let mut next = || input.delta(&mut previous);
                let (returns_to, helper, site) = (next()?, next()?, next()?);
                Ok(HelperUse { returns_to, helper, site, is_call: input.flag()? })
            })?,
            helper_jumps: input.list(|input| input.delta(&mut previous))?,
            may_hide_traps: input.flag()?,
            rows: input.list(|input| {
                let start = input.delta(&mut previous)?;
                Ok(Row { start, rule: input.unsigned::<u32>()?.checked_sub(1) })
            })?,
            rules: input.list(Rule::decode)?,
        })
    }
}
