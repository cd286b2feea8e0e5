//! Lists a stretch of a file's code, with the names of the places that it jumps to.

use std::collections::BTreeSet;
use std::ops::Range;

use super::syntax::Syntax;
use crate::decode::{Flow, Reader};
use crate::files::{Binary, SymbolTable};
use crate::symbols::demangle;

const LONGEST_INSTRUCTION: u64 = 16;

#[derive(Debug)]
pub struct Spelled {
    pub addresses: Range<u64>,
    pub text: String,
}

pub struct Disassembler<'a> {
    binary: &'a Binary,
    symbols: &'a SymbolTable,
    reader: Reader<'a>,
    usual: Syntax,
    thumb: Option<Syntax>,
}

impl<'a> Disassembler<'a> {
    pub fn new(binary: &'a Binary, symbols: &'a SymbolTable) -> Self {
        let (reader, usual) = (Reader::of(binary, symbols), Syntax::of(binary.arch()));
        Self { binary, symbols, reader, usual, thumb: None }
    }

    /// The instructions that start in `range`. One starts at each of `starts`, whatever the file has
    /// before it: a kernel that patches itself can run other instructions than its file holds.
    pub fn list(&mut self, range: Range<u64>, starts: &BTreeSet<u64>) -> Vec<Spelled> {
        let (mut listed, mut address) = (Vec::new(), range.start);
        // A far jump is two instructions, and its target belongs to the second.
        let mut jump = None;
        while address < range.end {
            let next_start = starts.range(address + 1..).next().copied().unwrap_or(u64::MAX);
            let data = self.reader.end_of_data(address).filter(|_| !starts.contains(&address));
            let Some(code) = self.code_at(address).filter(|_| data.is_none()) else {
                address = data.unwrap_or(u64::MAX).min(next_start);
                continue;
            };
            let own = self.jump_at(code, address);
            let syntax = self.syntax_at(address);
            let (length, mut text) = syntax.spell(code, address);
            let end = address.saturating_add(length as u64);
            if let Some((_, target)) = own.filter(|it| it.0 == end && syntax.has_relative_jumps()) {
                let distance = text.rfind(' ').map_or(text.len(), |space| space + 1);
                text.replace_range(distance.., &format!("{target:#x}"));
            }
            jump = own.or(jump);
            if let Some((_, target)) = jump.take_if(|jump| jump.0 == end) {
                text.extend(self.place_name(address, target).map(|name| format!(" <{name}>")));
            }
            listed.push(Spelled { addresses: address..end.min(next_start), text });
            address = end.min(next_start);
        }
        listed
    }

    /// The bytes from here on, of which a section's end may leave few.
    fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        let binary = self.binary;
        let mut lengths = (1..=LONGEST_INSTRUCTION).rev();
        lengths.find_map(|length| binary.code(address..address.checked_add(length)?))
    }

    fn syntax_at(&mut self, address: u64) -> &mut Syntax {
        match self.reader.is_thumb(address) && !matches!(self.usual, Syntax::Thumb(_)) {
            true => self.thumb.get_or_insert_with(Syntax::thumb),
            false => &mut self.usual,
        }
    }

    /// Where a direct jump or call that starts here ends, and where it goes.
    fn jump_at(&self, code: &[u8], address: u64) -> Option<(u64, u64)> {
        match self.reader.decoder_at(address)(code, address, &mut Vec::new())? {
            (length, Flow::Call(Some(target)) | Flow::Jump(target) | Flow::Branch(target)) => {
                Some((address + length as u64, target))
            }
            _ => None,
        }
    }

    /// The name of a target in another function, or of this one's start.
    fn place_name(&self, from: u64, target: u64) -> Option<String> {
        let symbol = self.symbols.at(target)?;
        let name = demangle(&symbol.names[0]);
        match target - symbol.start {
            0 => Some(name),
            _ if (symbol.start..symbol.end).contains(&from) => None,
            offset => Some(format!("{name}+{offset:#x}")),
        }
    }
}
