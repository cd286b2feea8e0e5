//! A list of decoded instructions, with the control flow between them.

use std::ops::Range;

use qperf_format::arch::Arch;

use super::decoders::Decoders;
use super::effect::{Effect, Flow};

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

impl Listing {
    pub fn of(decoders: Decoders, start: u64, code: &[u8]) -> Self {
        let mut listing = Self::default();
        listing.decode(decoders, start, code);
        listing
    }

    /// Appends the instructions of `code`.
    pub fn decode(&mut self, decoders: Decoders, start: u64, code: &[u8]) {
        let mut address = start;
        while let Some(rest @ [_, ..]) = code.get((address - start) as usize..) {
            if let Some(end) = decoders.end_of_data(address) {
                address = end;
                continue;
            }
            let decoder = decoders.decoder_at(address);
            let first = self.effects.len() as u32;
            let Some((length, flow)) = decoder(rest, address, &mut self.effects) else { break };
            let (end, effects) = (address + length as u64, first..self.effects.len() as u32);
            self.instructions.push(Instruction { address, end, flow, effects });
            address = end;
        }
    }

    /// Turns the call in each retpoline into what it does: it pushes a word, and jumps over a loop that
    /// traps speculation. Returns the addresses of each retpoline that ends in an indirect jump.
    pub fn straighten_retpolines(
        &mut self,
        arch: &Arch,
        start: u64,
        code: &[u8],
    ) -> Vec<Range<u64>> {
        const PAUSE_AND_LFENCE: [u8; 5] = [0xf3, 0x90, 0x0f, 0xae, 0xe8];
        let mut found = Vec::new();
        for index in 0..if arch.link.is_none() { self.instructions.len() } else { 0 } {
            let Instruction { address, end, flow: Flow::Call(Some(target)), .. } =
                self.instructions[index]
            else {
                continue;
            };
            if code[(end - start) as usize..].starts_with(&PAUSE_AND_LFENCE)
                && let Some(landing) = self.index_of(target)
            {
                let first = self.effects.len() as u32;
                self.effects.push(Effect::bump(arch.sp, -i32::from(arch.word)));
                self.instructions[index] = Instruction {
                    address,
                    end,
                    flow: Flow::Jump(target),
                    effects: first..first + 1,
                };
                let is_jump = matches!(self.effects(landing), [Effect::Store { .. }]);
                let last = self.instructions.get(landing + 1).filter(|_| is_jump);
                found.extend(last.map(|last| address..last.end));
            }
        }
        found
    }

    pub fn clear(&mut self) {
        self.instructions.clear();
        self.effects.clear();
    }

    pub fn append(&mut self, other: &Self) {
        for (instruction, effects) in other.iter() {
            let first = self.effects.len() as u32;
            self.effects.extend(effects);
            let effects = first..self.effects.len() as u32;
            self.instructions.push(Instruction { effects, ..*instruction });
        }
    }

    pub fn effects(&self, index: usize) -> &[Effect] {
        let Range { start, end } = self.instructions[index].effects;
        &self.effects[start as usize..end as usize]
    }

    /// Each instruction with its effects.
    pub fn iter(&self) -> impl Iterator<Item = (&Instruction, &[Effect])> {
        self.instructions.iter().enumerate().map(|(index, it)| (it, self.effects(index)))
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// The indexes of the instructions that can run next. `is_start` says which indexes start a
    /// function. A call just before such a start never returns, as no function falls into the next.
    pub fn successors(&self, index: usize, is_start: impl Fn(usize) -> bool) -> [Option<usize>; 2] {
        let Instruction { end, flow, .. } = self.instructions[index];
        let is_adjacent = self.instructions.get(index + 1).is_some_and(|it| it.address == end);
        let next = is_adjacent.then_some(index + 1);
        match flow {
            Flow::Next | Flow::MaybeIndirect => [next, None],
            Flow::Call(_) => [next.filter(|&next| !is_start(next)), None],
            Flow::Jump(target) => [self.index_of(target), None],
            Flow::Branch(target) => [next, self.index_of(target)],
            Flow::Indirect | Flow::Return(_) | Flow::TrapReturn | Flow::Stop => [None, None],
        }
    }
}
