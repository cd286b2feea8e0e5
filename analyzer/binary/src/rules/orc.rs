//! Translates the ORC tables of x86-64 Linux into unwind rules. ORC is made from the final
//! instructions, so unlike DWARF it is right for assembly too, even where that switches stacks.

use qperf_format::arch::X86_64;
use qperf_format::code_map::CodeMap;
use qperf_format::rule::{CALLER_SP, Entry, Register, Rule, Value};

use super::table::RuleTable;
use crate::files::{Binary, SymbolTable};

/// What an ORC entry's `sp_reg` or `bp_reg` says that an offset counts from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Undefined,
    PreviousSp,
    Register(Register),
    BpIndirect,
    SpIndirect,
}

const AX: Base = Base::Register(0);
const DX: Base = Base::Register(1);
const DI: Base = Base::Register(5);
const BP: Base = Base::Register(6);
const SP: Base = Base::Register(7);
const R10: Base = Base::Register(10);
const R13: Base = Base::Register(13);

/// The bases in the order of their numbers, before Linux 7.2 and since.
const NUMBERINGS: [[Base; 11]; 2] = {
    use Base::{BpIndirect, PreviousSp, SpIndirect, Undefined};
    [
        [Undefined, PreviousSp, DX, DI, BP, SP, R10, R13, BpIndirect, SpIndirect, AX],
        [Undefined, AX, DX, SP, BP, DI, R10, R13, PreviousSp, SpIndirect, BpIndirect],
    ]
};

/// A version of `orc_entry`. Nothing in a kernel tells which it has, as distributions backport the
/// changes one by one, so each layout is checked against the code.
#[derive(Clone, Copy)]
struct Layout {
    bases: &'static [Base; 11],
    /// Since Linux 6.4, "undefined" and "end of stack" are kinds of entry, and not flags.
    has_five_kinds: bool,
}

/// How many functions a layout is checked on, and how many in ten must confirm it.
const CHECKED_FUNCTIONS: usize = 2000;
const LEAST_TENTHS: usize = 8;

// Offsets in `pt_regs`, and of the stack pointer in the frame that the processor pushes.
const REGS_BP: i32 = 32;
const REGS_IP: i32 = 128;
const IP_TO_SP: i32 = 24;

/// What kind of frame an ORC entry describes.
#[derive(Clone, Copy)]
enum FrameKind {
    Undefined,
    EndOfStack,
    Call,
    /// A trap's frame, with all registers saved in a `pt_regs`.
    Registers,
    /// A trap's frame, with only what the processor pushed.
    ProcessorFrame,
}

type Entries<'a> = [(u64, &'a [u8; 6])];

/// The rules from the ORC tables, or `None` if the file has no such tables in a known layout.
pub fn rules(binary: &Binary, map: &CodeMap, symbols: &SymbolTable) -> Option<RuleTable> {
    let (base, starts) = binary.content(".orc_unwind_ip")?;
    let (_, entries) = binary.content(".orc_unwind")?;
    let (starts, entries) = (starts.as_chunks::<4>().0, entries.as_chunks::<6>().0);
    if *binary.arch() != X86_64 || starts.len() != entries.len() {
        return None;
    }
    let places = (0..).map(|index| base.wrapping_add(4 * index));
    let starts =
        places.zip(starts).map(|(at, &it)| at.wrapping_add_signed(i32::from_le_bytes(it).into()));
    let mut sorted = Vec::from_iter(starts.zip(entries));
    // An entry of zeros marks a section's end, so a real entry at the same address overrides it.
    sorted.sort_by_key(|&(start, entry)| (start, entry[4..] != [0, 0]));
    let with = |bases| [true, false].map(|has_five_kinds| Layout { bases, has_five_kinds });
    let mut layouts = NUMBERINGS.iter().flat_map(with);
    let layout = layouts.find(|&layout| fits_the_code(layout, &sorted, map, symbols))?;
    let mut table = RuleTable::default();
    for pair in sorted.windows(2) {
        if let [(start, entry), (end, _)] = *pair
            && let Some((rule, section)) = rule(entry, layout).zip(map.section_at(start))
        {
            table.push(start, end.min(section.end()), rule);
        }
    }
    Some(table.finish())
}

/// Whether, under this layout, nearly all functions start without a frame and grow it by a push.
fn fits_the_code(layout: Layout, sorted: &Entries, map: &CodeMap, symbols: &SymbolTable) -> bool {
    let entry_at = |address| {
        let after = sorted.partition_point(|&(start, _)| start <= address);
        sorted[..after].last().map(|&(_, entry)| entry).filter(|entry| entry[4] & 0xf != 0)
    };
    let has_frame = |address, size| {
        let rule = entry_at(address).and_then(|entry| rule(entry, layout));
        rule.is_some_and(|it| it.entry == Entry::Call && it.sp == Some(Value::sum(X86_64.sp, size)))
    };
    // A `.cold` piece starts with its function's frame already set up, so pieces are skipped.
    let functions = symbols.symbols.iter().filter(|it| it.is_function && !it.is_piece());
    let functions = functions.step_by(symbols.symbols.len().div_ceil(CHECKED_FUNCTIONS).max(1));
    let verdicts =
        Vec::from_iter(functions.filter(|it| entry_at(it.start).is_some()).map(|function| {
            let start = function.start;
            let pushes = matches!(map.code_before(start + 1).last(), Some(0x50..0x58));
            has_frame(start, 8) && (!pushes || has_frame(start + 1, 16))
        }));
    let right = verdicts.iter().filter(|&&is_right| is_right).count();
    right > 0 && 10 * right >= LEAST_TENTHS * verdicts.len()
}

/// Translates one `orc_entry`.
fn rule(entry: &[u8; 6], layout: Layout) -> Option<Rule> {
    use FrameKind::{Call, EndOfStack, ProcessorFrame, Registers, Undefined};
    let offset = |at: usize| i32::from(i16::from_le_bytes([entry[at], entry[at + 1]]));
    let base = |number: u8| layout.bases.get(usize::from(number)).copied();
    let (sp_offset, bp_offset, sp_base) = (offset(0), offset(2), base(entry[4] & 0xf)?);
    let kind = match (layout.has_five_kinds, sp_base) {
        (true, _) => *[Undefined, EndOfStack, Call, Registers, ProcessorFrame]
            .get(usize::from(entry[5] & 7))?,
        (false, Base::Undefined) if entry[5] & 0xc != 0 => EndOfStack,
        (false, Base::Undefined) => Undefined,
        (false, _) => *[Call, Registers, ProcessorFrame].get(usize::from(entry[5] & 3))?,
    };
    let (sp, fp) = (X86_64.sp, X86_64.fp);
    let frame = match sp_base {
        SP => Some(Value::sum(sp, sp_offset)),
        BP => Some(Value::sum(fp, sp_offset)),
        Base::SpIndirect => Some(Value { base: sp, offset: 0, load: Some(sp_offset) }),
        Base::BpIndirect => Some(Value::stored_at(fp, sp_offset)),
        Base::Register(register) => Some(Value::register(register)),
        Base::Undefined | Base::PreviousSp => None,
    };
    let in_frame = |offset| match frame? {
        Value { base, offset: start, load: None } => Some(Value::stored_at(base, start + offset)),
        _ => None,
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
            fp: match base(entry[4] >> 4) {
                Some(Base::Undefined) => Some(Value::register(fp)),
                Some(Base::PreviousSp) => Some(Value::stored_at(CALLER_SP, bp_offset)),
                Some(BP) => Some(Value::stored_at(fp, bp_offset)),
                _ => None,
            },
            // With frame pointers, Linux finds its way back from an interrupt stack through rbp.
            switches_stack: sp_base != SP,
            ..Rule::blank(Entry::Call)
        },
    })
}
