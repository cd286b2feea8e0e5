//! Rules from the ORC tables of x86-64 Linux. They come from the final instructions, so unlike
//! CFI they are right for assembly too, also where it switches stacks inside a C function.

use qperf_format::arch::X86_64;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{CALLER_SP, Entry, Rule, Value};

use super::table::RuleTable;
use crate::files::Binary;

// ORC's own numbers for the registers that a frame can be based on.
const UNDEFINED: u8 = 0;
const PREVIOUS_SP: u8 = 1;
const DX: u8 = 2;
const DI: u8 = 3;
const BP: u8 = 4;
const SP: u8 = 5;
const R10: u8 = 6;
const R13: u8 = 7;
const BP_INDIRECT: u8 = 8;
const SP_INDIRECT: u8 = 9;

// Offsets in `pt_regs`, and of the stack pointer in the frame that the processor pushes.
const REGS_BP: i32 = 32;
const REGS_IP: i32 = 128;
const IP_TO_SP: i32 = 24;

/// What kind of frame an ORC entry describes.
#[derive(Clone, Copy)]
enum Kind {
    Undefined,
    EndOfStack,
    Call,
    /// A trap's frame, with all registers saved in a `pt_regs`.
    Registers,
    /// A trap's frame, with only what the processor pushed.
    ProcessorFrame,
}

pub fn rules(binary: &Binary, map: &CodeMap) -> RuleTable {
    let mut table = RuleTable::default();
    let (Some((base, starts)), Some((_, entries))) =
        (binary.content(".orc_unwind_ip"), binary.content(".orc_unwind"))
    else {
        return table;
    };
    let (starts, entries) = (starts.as_chunks::<4>().0, entries.as_chunks::<6>().0);
    // Most of a kernel's frames are based on sp. If these are not, their layout is an unknown one.
    let on_sp = entries.iter().filter(|entry| entry[4] & 0xf == SP).count();
    if *binary.arch() != X86_64 || starts.len() != entries.len() || on_sp * 2 < entries.len() {
        return table;
    }
    let has_header = binary.content(".orc_header").is_some();
    let mut sorted: Vec<_> =
        (starts.iter().zip(entries).zip((0..).map(|index| base.wrapping_add(4 * index))))
            .map(|((&start, entry), at)| {
                (at.wrapping_add_signed(i32::from_le_bytes(start).into()), rule(entry, has_header))
            })
            .collect();
    // An entry without a rule only closes a section, and gives way to a real one.
    sorted.sort_by_key(|(start, rule)| (*start, rule.is_some()));
    for pair in sorted.windows(2) {
        if let [(start, Some(rule)), (end, _)] = *pair
            && let Some(section) = map.section_at(start)
        {
            table.push(start, end.min(section.end()), rule);
        }
    }
    table.finish()
}

/// Translates one `orc_entry`. Linux 6.4 renumbered the kinds and added the `.orc_header`
/// section, so `has_header` tells which numbering holds.
fn rule(entry: &[u8; 6], has_header: bool) -> Option<Rule> {
    use Kind::{Call, EndOfStack, ProcessorFrame, Registers, Undefined};
    let offset = |at: usize| i32::from(i16::from_le_bytes([entry[at], entry[at + 1]]));
    let (sp_offset, bp_offset, sp_base, bp_base) =
        (offset(0), offset(2), entry[4] & 0xf, entry[4] >> 4);
    let kind = match (has_header, sp_base) {
        (true, _) => *[Undefined, EndOfStack, Call, Registers, ProcessorFrame]
            .get(usize::from(entry[5] & 7))?,
        (false, UNDEFINED) if entry[5] & 0xc != 0 => EndOfStack,
        (false, UNDEFINED) => Undefined,
        (false, _) => *[Call, Registers, ProcessorFrame].get(usize::from(entry[5] & 3))?,
    };
    let (sp, fp) = (X86_64.sp, X86_64.fp);
    let frame = match sp_base {
        SP => Some(Value::sum(sp, sp_offset)),
        BP => Some(Value::sum(fp, sp_offset)),
        SP_INDIRECT => Some(Value { base: sp, offset: 0, load: Some(sp_offset) }),
        BP_INDIRECT => Some(Value::stored_at(fp, sp_offset)),
        DX => Some(Value::register(1)),
        DI => Some(Value::register(5)),
        R10 => Some(Value::register(10)),
        R13 => Some(Value::register(13)),
        _ => None,
    };
    let in_frame = |offset| {
        frame
            .filter(|frame| frame.load.is_none())
            .map(|frame| Value::stored_at(frame.base, frame.offset + offset))
    };
    let trap = |ip, fp| Rule {
        sp: in_frame(ip + IP_TO_SP),
        pc: in_frame(ip),
        fp,
        switches_stack: true,
        ..Rule::blank(Entry::Trap)
    };
    Some(match kind {
        Undefined => return None,
        EndOfStack => Rule::blank(Entry::Root),
        Registers => trap(REGS_IP, in_frame(REGS_BP)),
        ProcessorFrame => trap(0, Some(Value::register(fp))),
        Call => Rule {
            sp: Some(frame?),
            pc: Some(Value::stored_at(CALLER_SP, -8)),
            fp: match bp_base {
                UNDEFINED => Some(Value::register(fp)),
                PREVIOUS_SP => Some(Value::stored_at(CALLER_SP, bp_offset)),
                BP => Some(Value::stored_at(fp, bp_offset)),
                _ => None,
            },
            // With frame pointers, Linux finds its way back from an interrupt stack through rbp.
            switches_stack: sp_base != SP,
            ..Rule::blank(Entry::Call)
        },
    })
}
