//! Translates `.ARM.exidx`, the exception tables of 32-bit Arm, into unwind rules. An entry lists
//! the steps that undo a prologue. That is right only in a function's body, so they rank last.

use addr2line::gimli::{EndianSlice, LittleEndian, Reader};
use qperf_format::arch::Arch;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{CALLER_SP, Entry, Register, Rule, Value};

use super::table::StatedRules;
use crate::files::Binary;

const CANNOT_UNWIND: u32 = 1;
const IS_COMPACT: u32 = 1 << 31;
const PC: Register = 15;

pub fn rules(binary: &Binary, map: &CodeMap) -> StatedRules {
    let (arch, mut found) = (binary.arch(), StatedRules::default());
    let Some((address, section)) = binary.code.content(".ARM.exidx") else { return found };
    let words = section.as_chunks::<4>().0.as_chunks::<2>().0;
    let entries = words.iter().zip((address..).step_by(8)).map(|(words, at)| {
        let [function, steps] = words.map(u32::from_le_bytes);
        (target(at, function) & !1, steps_of(binary, at + 4, steps))
    });
    let entries = Vec::from_iter(entries);
    for (index, (start, steps)) in entries.iter().enumerate() {
        let Some(section) = map.section_at(*start) else { continue };
        let end = entries.get(index + 1).map_or(u64::MAX, |next| next.0).min(section.end());
        found.boundaries.push(*start);
        if let Some(rule) = steps.as_ref().and_then(|steps| rule(arch, steps)) {
            found.table.push(*start, end, rule);
        }
    }
    StatedRules { table: found.table.finish(), ..found }
}

/// Decodes a `prel31` word at `address`, whose low 31 bits are a distance from that address.
fn target(address: u64, word: u32) -> u64 {
    address.wrapping_add_signed(((word << 1).cast_signed() >> 1).into())
}

/// Reads an entry's steps. They are in `word` itself, or in `.ARM.extab` after a count of words.
fn steps_of(binary: &Binary, address: u64, word: u32) -> Option<Vec<u8>> {
    if word & IS_COMPACT != 0 || word == CANNOT_UNWIND {
        return (word != CANNOT_UNWIND).then(|| word.to_be_bytes()[1..].into());
    }
    let start = target(address, word);
    let bytes = |index: u64| {
        let stored = binary.code.loaded(start.wrapping_add(4 * index), 4)?;
        Some(u32::from_le_bytes(*stored.first_chunk()?).to_be_bytes())
    };
    let (mut steps, more) = match bytes(0)? {
        [0x80, steps @ ..] => (steps.to_vec(), 0..0),
        [0x81 | 0x82, count, steps @ ..] => (steps.to_vec(), 1..1 + u64::from(count)),
        // The address of a personality routine comes first.
        _ => bytes(1).map(|[count, steps @ ..]| (steps.to_vec(), 2..2 + u64::from(count)))?,
    };
    for index in more {
        steps.extend(bytes(index)?);
    }
    Some(steps)
}

fn rule(arch: &Arch, steps: &[u8]) -> Option<Rule> {
    let (mut steps, mut sp) = (EndianSlice::new(steps, LittleEndian), Value::register(arch.sp));
    // `slots` has the value of `sp` at which each register is popped.
    let mut slots = [None; 16];
    while let Ok(step) = steps.read_u8() {
        let low = i32::from(step & 0xf);
        let (popped, skipped) = match step {
            0x00..0x40 => (0, 4 * i32::from(step) + 4),
            0x40..0x80 => (0, -4 * i32::from(step & 0x3f) - 4),
            0x80..0x90 => match low << 12 | i32::from(steps.read_u8().ok()?) << 4 {
                0 => return None,
                mask => (mask, 0),
            },
            0x90..0x9d => {
                sp = Value::register(step & 0xf);
                continue;
            }
            0xa0..0xb0 => (((2 << (low & 7)) - 1) << 4 | (low & 8) << 11, 0),
            0xb0 => break,
            0xb1 => (steps.read_u8().ok()?.into(), 0),
            0xb2 => (0, 0x204 + 4 * i32::from(steps.read_uleb128_u16().ok()?)),
            // The rest pop floating-point registers, some with a word of status, or a signature.
            0xb3 => (0, 8 * i32::from(steps.read_u8().ok()? & 0xf) + 12),
            0xb4 => (0, 4),
            0xb8..0xc0 => (0, 8 * (low & 7) + 12),
            0xc8 | 0xc9 => (0, 8 * i32::from(steps.read_u8().ok()? & 0xf) + 8),
            0xd0..0xd8 => (0, 8 * low + 8),
            _ => return None,
        };
        for register in (0..slots.len()).filter(|register| popped >> register & 1 == 1) {
            slots[register] = Some(sp);
            sp.offset += 4;
        }
        sp.offset += skipped;
    }
    let recover = |register: Register| match slots[usize::from(register)] {
        Some(slot) if slot.base == sp.base => {
            Some(Value::stored_at(CALLER_SP, slot.offset - sp.offset))
        }
        Some(_) => None,
        None => Some(Value::register(register)),
    };
    slots[usize::from(arch.sp)].is_none().then_some(Rule {
        sp: Some(sp),
        pc: recover(if slots[usize::from(PC)].is_some() { PC } else { arch.link? }),
        fp: recover(arch.fp),
        extra: arch.other_fp.and_then(recover),
        ..Rule::blank(Entry::Call)
    })
}
