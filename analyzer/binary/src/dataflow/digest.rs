//! A digest of a function's machine code that leaves out addresses, so that it stays the same when the
//! function, or anything that it refers to, only moves.

use std::collections::BTreeSet;
use std::hash::Hasher;

use qperf_format::arch::ArchId;
use xxhash_rust::xxh3::Xxh3;

use super::code::Code;
use super::risc::{number, starts_with_any, words};
use crate::decode::{Decoders, Flow};

/// The instructions that always make a part of an address.
const RELATIVE: &str = "auipc adr pcal pcadd";
/// On x86, a smaller number is taken for a constant even where the file has such an address.
const LEAST_ADDRESS: u64 = 0x1_0000;

impl Code<'_> {
    /// A digest of where the file's sections and functions lie.
    pub fn layout(&self) -> u32 {
        let sections = self.binary.code.sections.iter().filter(|section| section.is_alloc());
        let bounds = sections.flat_map(|section| [section.sh_addr, section.sh_size]);
        let mut hasher = Xxh3::new();
        bounds
            .chain(self.symbols.symbols.iter().map(|it| it.start))
            .for_each(|it| hasher.write_u64(it));
        hasher.digest() as u32
    }

    /// The digest of the function at `start`.
    pub fn digest(&mut self, start: u64) -> u32 {
        let range = start..self.symbols.at(start).map_or(start, |symbol| symbol.end);
        let lines = self.disassembler.list(range, &BTreeSet::new());
        let (binary, decoders) = (self.binary, Decoders::of(self.binary, self.symbols));
        let is_x86 = matches!(binary.arch().id, ArchId::X86_64 | ArchId::I386);
        let mask = u64::MAX >> (64 - 8 * binary.arch().word);
        let is_address =
            |value: i64, slack| binary.is_near_image(value.cast_unsigned() & mask, slack);
        // These registers hold a part of an address, which the next instruction to name them completes.
        let (mut hasher, mut partial) = (Xxh3::new(), BTreeSet::new());
        for (index, line) in lines.iter().enumerate() {
            let text = line.text.split(" <").next().unwrap_or_default();
            let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
            let mnemonic = mnemonic.trim_start_matches("c.").trim_end_matches(".w");
            let (first, constant) = (words(operands).next(), words(operands).find_map(number));
            let upper_half = || {
                let later = lines[index..].iter().filter_map(|it| it.text.strip_prefix("movt "));
                later
                    .take(8)
                    .find(|it| words(it).next() == first)
                    .and_then(|it| words(it).find_map(number))
            };
            let makes_address = match mnemonic {
                "lui" | "lu12i" => {
                    constant.is_some_and(|it| is_address(((it << 12) as i32).into(), 1 << 12))
                }
                "movw" | "movt" => upper_half().is_some_and(|it| is_address(it << 16, 1 << 16)),
                _ => starts_with_any(mnemonic, RELATIVE),
            };
            let is_relative = |word| ["rip", "pc", "gp"].contains(&word) || partial.contains(word);
            let has_address = makes_address || words(operands).any(is_relative);
            let code = binary.code_from(line.addresses.start).unwrap_or_default();
            let is_jump =
                decoders.flow_at(code, line.addresses.start).is_some_and(|it| it.1 != Flow::Next);
            // An assembler picks another mnemonic, or none, where a part of an address is zero.
            hasher.update(if has_address { b"&" } else { mnemonic.as_bytes() });
            for word in words(operands).filter(|_| !has_address) {
                let is_placed = |it: i64| {
                    is_jump || is_x86 && it.cast_unsigned() >= LEAST_ADDRESS && is_address(it, 0)
                };
                if !number(word).is_some_and(is_placed) {
                    hasher.update(word.as_bytes());
                }
            }
            let is_store =
                mnemonic.starts_with("st") || operands.contains('(') && mnemonic.starts_with('s');
            match first {
                Some(register) if makes_address && !mnemonic.starts_with("mov") => {
                    _ = partial.insert(register)
                }
                Some(register) if !is_store => _ = partial.remove(register),
                _ => {}
            }
            // Arm code keeps its large constants in words between the instructions.
            let pool = line.addresses.end
                ..lines.get(index + 1).map_or_else(
                    || self.symbols.at(start).map_or(0, |it| it.end),
                    |it| it.addresses.start,
                );
            let pool = binary
                .code(pool)
                .unwrap_or_default()
                .as_rchunks()
                .1
                .iter()
                .map(|&it| u32::from_le_bytes(it));
            pool.filter(|&it| !is_address(it.into(), 0)).for_each(|word| hasher.write_u32(word));
        }
        hasher.digest() as u32
    }
}
