//! Decoded instructions, with the edges between them.

use std::ops::Range;

use super::effect::{Effect, Flow};
use super::reader::Reader;

pub struct Instruction {
    pub address: u64,
    pub end: u64,
    pub flow: Flow,
    effects: Range<u32>,
}

/// Instructions sorted by address. There may be gaps between them.
#[derive(Default)]
pub struct Listing {
    pub instructions: Vec<Instruction>,
    effects: Vec<Effect>,
}

/// Where control can go from an instruction.
pub struct Successors {
    /// The indexes of the instructions that can run next.
    pub inside: [Option<usize>; 2],
    /// Whether control can also go to an address that is not known or not listed.
    pub escapes: bool,
}

impl Listing {
    /// Appends the instructions of `code`.
    pub fn decode(&mut self, reader: Reader, start: u64, code: &[u8]) {
        let mut address = start;
        while let Some(rest @ [_, ..]) = code.get((address - start) as usize..) {
            if let Some(end) = reader.end_of_data(address) {
                address = end;
                continue;
            }
            let decoder = reader.decoder_at(address);
            let first = self.effects.len() as u32;
            let Some((length, flow)) = decoder(rest, address, &mut self.effects) else { break };
            let (end, effects) = (address + length as u64, first..self.effects.len() as u32);
            self.instructions.push(Instruction { address, end, flow, effects });
            address = end;
        }
    }

    /// Forgets the instructions from this index on.
    pub fn truncate(&mut self, length: usize) {
        if let Some(first) = self.instructions.get(length) {
            self.effects.truncate(first.effects.start as usize);
        }
        self.instructions.truncate(length);
    }

    pub fn effects(&self, index: usize) -> &[Effect] {
        let Range { start, end } = self.instructions[index].effects;
        &self.effects[start as usize..end as usize]
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// `is_entry` says which indexes start a function. A call just before one is taken never to
    /// return, because control does not fall from one function into the next.
    pub fn successors(&self, index: usize, is_entry: impl Fn(usize) -> bool) -> Successors {
        let instruction = &self.instructions[index];
        let is_adjacent = |&next: &usize| {
            self.instructions.get(next).is_some_and(|n| n.address == instruction.end)
        };
        let next = Some(index + 1).filter(is_adjacent);
        let (inside, escapes) = match instruction.flow {
            Flow::Next => ([next, None], false),
            Flow::Call(_) => ([next.filter(|&next| !is_entry(next)), None], false),
            Flow::Jump(target) => ([self.index_of(target), None], self.index_of(target).is_none()),
            Flow::Branch(target) => {
                ([next, self.index_of(target)], self.index_of(target).is_none())
            }
            Flow::Indirect => ([None, None], true),
            Flow::MaybeIndirect => ([next, None], true),
            Flow::Return(_) | Flow::TrapReturn | Flow::Stop => ([None, None], false),
        };
        Successors { inside, escapes }
    }
}
