//! Lists a range of a file's code as assembly, with the names of the functions that it jumps to.

use std::collections::BTreeSet;
use std::ops::Range;

use super::printer::Printer;
use crate::decode::{Decoders, Flow};
use crate::files::{Binary, SymbolTable};
use crate::symbols::demangle;

/// One instruction, as text.
#[derive(Debug)]
pub struct AssemblyLine {
    pub addresses: Range<u64>,
    pub text: String,
}

pub struct Disassembler<'a> {
    binary: &'a Binary,
    symbols: &'a SymbolTable,
    decoders: Decoders<'a>,
    usual: Printer,
    thumb: Option<Printer>,
}

impl<'a> Disassembler<'a> {
    pub fn new(binary: &'a Binary, symbols: &'a SymbolTable) -> Self {
        let (decoders, usual) = (Decoders::of(binary, symbols), Printer::of(binary.arch()));
        Self { binary, symbols, decoders, usual, thumb: None }
    }

    /// The instructions that start in `range`. Decoding restarts at each of `starts`, since a
    /// kernel that patches itself may have other instruction boundaries than its file has.
    pub fn list(&mut self, range: Range<u64>, starts: &BTreeSet<u64>) -> Vec<AssemblyLine> {
        let (mut listed, mut address) = (Vec::new(), range.start);
        // A far jump is two instructions, so its target is saved until the second is printed.
        let mut jump = None;
        while address < range.end {
            let next_start = starts.range(address + 1..).next().copied().unwrap_or(u64::MAX);
            let data =
                if starts.contains(&address) { None } else { self.decoders.end_of_data(address) };
            let (Some(code), None) = (self.binary.code_from(address), data) else {
                address = data.unwrap_or(u64::MAX).min(next_start);
                continue;
            };
            let new_jump = self.jump_at(code, address);
            let printer = self.printer_at(address);
            let (length, mut text) = printer.print(code, address);
            let end = address.saturating_add(length as u64);
            // For RISC-V, Capstone prints a jump's distance, which is replaced here by its target.
            let is_riscv = matches!(printer, Printer::Riscv(_));
            if let Some((_, target)) = new_jump.filter(|it| is_riscv && it.0 == end) {
                let distance = text.rfind(' ').map_or(text.len(), |space| space + 1);
                text.replace_range(distance.., &format!("{target:#x}"));
            }
            jump = new_jump.or(jump);
            if let Some((_, target)) = jump.take_if(|jump| jump.0 == end) {
                text.extend(self.target_name(address, target).map(|name| format!(" <{name}>")));
            }
            listed.push(AssemblyLine { addresses: address..end.min(next_start), text });
            address = end.min(next_start);
        }
        listed
    }

    fn printer_at(&mut self, address: u64) -> &mut Printer {
        match self.decoders.is_thumb(address) && !matches!(self.usual, Printer::Thumb(_)) {
            true => self.thumb.get_or_insert_with(Printer::thumb),
            false => &mut self.usual,
        }
    }

    /// The end and the target of the direct jump or call that starts at `address`.
    fn jump_at(&self, code: &[u8], address: u64) -> Option<(u64, u64)> {
        match self.decoders.flow_at(code, address)? {
            (length, Flow::Call(Some(target)) | Flow::Jump(target) | Flow::Branch(target)) => {
                Some((address + length as u64, target))
            }
            _ => None,
        }
    }

    /// Names a jump's target, unless that is in the middle of the function that jumps.
    fn target_name(&self, from: u64, target: u64) -> Option<String> {
        let symbol = self.symbols.at(target)?;
        let name = demangle(&symbol.names[0]);
        match target - symbol.start {
            0 => Some(name),
            _ if (symbol.start..symbol.end).contains(&from) => None,
            offset => Some(format!("{name}+{offset:#x}")),
        }
    }
}
