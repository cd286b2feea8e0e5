//! The code map, which is all that the plugin knows of a file: its code bytes, where functions
//! start, and unwind rules. The harness writes it for its own plugin, so it needs no version.
//!
//! A helper is code that a compiler shares between functions, such as an outlined fragment.

use std::ops::Range;

use crate::rule::{Entry, Rule};
use crate::section::Section;
use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_enum, wire_struct};

/// The index of the unwind rule, if any, for the addresses from `start` up to the next row.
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

/// The function at a file's entry point. Compiled code there saves whatever the loader left as
/// though it were a return address, so a walk must know to stop.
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
    pub may_tail_call: bool,
}

/// A function that never returns, and whose stack may not tell its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endless {
    pub start: u64,
    /// Whether the file calls the function directly.
    pub is_called: bool,
    /// Whether the function makes calls without having saved its link register.
    pub drops_link: bool,
}

/// One path from a function into a helper. The return address that the helper sees identifies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HelperUse {
    pub returns_to: u64,
    pub helper: u64,
    /// The instruction that calls or jumps to the helper, in the function that uses the helper.
    pub site: u64,
    /// Whether `site` is the call before `returns_to`. If not, it is a jump in that call's target.
    pub is_call: bool,
}

/// Every list but `rules` is sorted by address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMap {
    pub linkage: Linkage,
    pub sections: Vec<Section>,
    pub function_starts: Vec<u64>,
    /// Those of `function_starts` that are pieces which a compiler split off a function, such as
    /// `f.cold`, and those that are helpers.
    pub piece_starts: Vec<u64>,
    pub helper_starts: Vec<u64>,
    /// The thunks, which only pass a call on to its target. One may lie inside a function.
    pub thunks: Vec<Range<u64>>,
    pub endless: Vec<Endless>,
    /// The starts of uncalled functions that look like trap entry code or like a stack's root.
    pub jumped_to: Vec<(u64, Entry)>,
    pub entry_point: Option<EntryPoint>,
    /// Each call that is a function's last instruction: its return address, which is the start of
    /// the next function, and its target.
    pub last_calls: Vec<(u64, Callee)>,
    pub helper_uses: Vec<HelperUse>,
    /// The addresses of the jumps to a helper that end a function.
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

    /// The bytes of the section that come before `address`.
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

    /// The function at this address, if it is one of `endless`.
    pub fn endless_at(&self, address: u64) -> Option<&Endless> {
        let before = self.endless.partition_point(|it| it.start <= address);
        self.endless[..before].last().filter(|it| self.function_start(address) == Some(it.start))
    }

    /// The start of the thunk that holds this address.
    pub fn thunk_at(&self, address: u64) -> Option<u64> {
        let thunk = self.thunks.get(self.thunks.partition_point(|it| it.end <= address))?;
        thunk.contains(&address).then_some(thunk.start)
    }

    /// How the function at `address` was entered, given that it has no valid return address.
    pub fn entry_without_call(&self, address: u64) -> Option<Entry> {
        let start = self.function_start(address)?;
        let index = self.jumped_to.binary_search_by_key(&start, |&(start, _)| start).ok()?;
        Some(self.jumped_to[index].1)
    }

    /// Whether a return address that equals the function start `entry` can be real, because the
    /// previous function ends in a call that may have reached `callee`. If not, a kernel forged it
    /// for a new task. `callee` is an address in the frame just unwound, or `None` in another file.
    pub fn may_return_to_entry(&self, entry: u64, callee: Option<u64>) -> bool {
        let callee = callee.and_then(|address| self.function_start(address));
        let call = self.last_calls.binary_search_by_key(&entry, |&(address, _)| address);
        match call.map(|index| self.last_calls[index].1) {
            Ok(called) if Some(called.start) == callee => true,
            Ok(Callee { may_tail_call: false, .. }) => false,
            _ => callee != Some(entry),
        }
    }

    /// If the code at `address` is a helper's, how it came to run with this return address.
    pub fn helper_use(&self, address: u64, returns_to: u64) -> Option<&HelperUse> {
        let uses =
            &self.helper_uses[self.helper_uses.partition_point(|it| it.returns_to < returns_to)..];
        let uses = &uses[..uses.partition_point(|it| it.returns_to == returns_to)];
        // One helper may fall through into the next, so the nearest one before `address` is taken.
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
}

wire_enum! { Linkage { Fixed, Movable, Unlinked } }
wire_struct! { EntryPoint { function, is_called } }
wire_struct! { Endless { start, is_called, drops_link } }
wire_struct! { Callee { start, may_tail_call } }
wire_struct! { HelperUse { returns_to, helper, site, is_call } }
wire_struct! { CodeMap {
    linkage, sections, function_starts, piece_starts, helper_starts, thunks, endless, jumped_to, entry_point,
    last_calls, helper_uses, helper_jumps, may_hide_traps, rows, rules
} }

/// A kernel has very many rows, so their addresses are delta-encoded.
impl Wire for Vec<Row> {
    fn put(&self, out: &mut Encoder) {
        let mut previous = 0;
        out.list(self, |out, row| {
            out.delta(&mut previous, row.start);
            out.unsigned(row.rule.map_or(0, |index| index + 1));
        });
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        let mut previous = 0;
        input.list(|input| {
            let start = input.delta(&mut previous)?;
            Ok(Row { start, rule: input.unsigned::<u32>()?.checked_sub(1) })
        })
    }
}
