//! Reads an [`Operation`] from the assembly text of RISC-V, Arm, AArch64 or LoongArch. In all of
//! these the result comes first, and only loads and stores touch memory.

use qperf_format::arch::{Arch, ArchId};
use qperf_format::rule::Register;

use super::operation::{Access, FLAGS, Kind, Operation};
use crate::assembly::LOONGARCH_REGISTERS;

// Each list has the starts of mnemonics.
const SYSTEM_CALLS: &str = "ecall ebreak svc hvc smc syscall break bkpt brk";
const INPUTS: &str = "csrr rdtime rdcycle rdinstret mrs mrc mrrc iocsrrd";
const COMPARISONS: &str = "cmp cmn tst teq ccmp ccmn";
const OUTPUTS: &str = "csrw csrs csrc msr mcr sfence tlbi iocsrwr prfm pld preld";
const INSERTIONS: &str = "movk movt bfi bfxil bfc bstrins lu32i umlal smlal umaal csrxchg";
/// A short RISC-V instruction, or an Arm one with two operands, reads its first operand unless it is here.
const UNARY: &str = "mov mv li lui addi4spn uxt sxt rev clz rbit adr mrs neg";
const TWO_RESULTS: &str = "umull smull umlal smlal umaal mrrc";
/// Atomic operations that change nothing when they are repeated, with the result first or last.
const SWAPS: &str = "amoswap amoor amoand amswap amor amand cas";
const REVERSED_SWAPS: &str = "swp ldset ldclr";
const OTHER_ATOMICS: &str = "am ldadd ldeor ldsm ldum stadd steor stsm stum ldm stm";
const EXCLUSIVE_STORES: &str = "sc. stxr stxp stlxr stlxp strex stlex";
const LOONGARCH_ACCESSES: &str = "ld st ll. sc. am";

pub fn starts_with_any(mnemonic: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| mnemonic.starts_with(start))
}

/// The registers, numbers and other names among some operands.
pub fn words(operands: &str) -> impl Iterator<Item = &str> {
    let is_separator = |it: char| !(it.is_ascii_alphanumeric() || "_-".contains(it));
    operands.split(is_separator).filter(|word| !word.is_empty())
}

pub fn number(word: &str) -> Option<i64> {
    let (digits, sign) = word.strip_prefix('-').map_or((word, 1), |digits| (digits, -1));
    let value = digits.strip_prefix("0x").map_or(digits.parse(), |it| u64::from_str_radix(it, 16));
    Some(value.ok()?.cast_signed().wrapping_mul(sign))
}

/// The general register with this name. A register that is always zero has no number.
pub fn register(arch: &Arch, word: &str) -> Option<Register> {
    let name = match (arch.id, word) {
        (_, "zero") => return None,
        (ArchId::Riscv64 | ArchId::Riscv32, "s0") => "fp",
        (ArchId::Aarch64, _) => &word.replacen('w', "x", 1),
        (ArchId::Arm | ArchId::CortexM, "sb") => "r9",
        (ArchId::Arm | ArchId::CortexM, "sl") => "r10",
        (ArchId::Arm | ArchId::CortexM, "fp") => "r11",
        (ArchId::Arm | ArchId::CortexM, "ip") => "r12",
        _ => word,
    };
    let names = if arch.id == ArchId::Loongarch64 { &LOONGARCH_REGISTERS } else { arch.registers };
    names.iter().position(|it| *it == name).map(|index| index as Register)
}

/// `is_jump` says that the instruction is a jump or a branch, whose operands are all read.
pub fn operation(arch: &Arch, text: &str, address: u64, is_jump: bool) -> Operation {
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let (mnemonic, is_short) =
        mnemonic.strip_prefix("c.").map_or((mnemonic, false), |it| (it, true));
    let is = |starts| starts_with_any(mnemonic, starts);
    let is_arm = matches!(arch.id, ArchId::Arm | ArchId::CortexM);
    let mut reads = registers(arch, operands);
    if is_jump {
        reads.extend(reads.is_empty().then_some(FLAGS));
        return Operation { reads, ..Operation::default() };
    } else if is(SYSTEM_CALLS) {
        return Operation::of_kind(Kind::SystemCall);
    } else if is("yield wfe") {
        return Operation::of_kind(Kind::Pause);
    } else if is(".insn") || ["dc", "ic"].contains(&mnemonic) || has_vector(arch, operands) {
        return Operation::of_kind(Kind::Opaque);
    } else if is("push") {
        return Operation::on_stack(arch.sp, reads, Vec::new());
    } else if is("pop") {
        return Operation::on_stack(arch.sp, Vec::new(), reads);
    } else if is(OUTPUTS) || is(COMPARISONS) || reads.is_empty() {
        let writes = Vec::from_iter(is(COMPARISONS).then_some(FLAGS));
        return Operation { reads, writes, ..Operation::default() };
    } else if let Some(parts) = split_at_address(arch, mnemonic, operands) {
        return memory_operation(arch, mnemonic, parts);
    } else if is("ldm stm") {
        return Operation::of_kind(Kind::Opaque);
    }

    let has_two_operands = operands.matches(',').count() == 1;
    let first = words(operands).next().and_then(|word| register(arch, word));
    // The first operand may be a zero register, or name a system register that is written.
    let has_result = first.is_some() || is("mrc mrrc");
    let results = reads.len().min(usize::from(has_result) + usize::from(is_arm && is(TWO_RESULTS)));
    let mut writes = reads[..results].to_vec();
    if !(is(INSERTIONS) || (is_short || is_arm && has_two_operands) && !is(UNARY)) {
        reads.drain(..results);
    }
    let name = mnemonic.split('.').next().unwrap_or_default();
    let constant = words(operands).last().and_then(number);
    let addend = match name {
        "auipc" => {
            constant.map(|page| address.cast_signed().wrapping_add(((page << 12) as i32).into()))
        }
        _ if reads.len() != 1 || operands.contains("lsl") => None,
        "add" | "adds" | "addi" | "addiw" => constant,
        "sub" | "subs" => constant.map(i64::wrapping_neg),
        "mv" | "mov" | "movs" | "move" | "sext" => has_two_operands.then_some(0),
        _ => None,
    };
    writes.extend((name.ends_with('s') && !is(INPUTS)).then_some(FLAGS));
    let kind = if is(INPUTS) { Kind::Input } else { Kind::Plain };
    Operation { kind, reads, writes, access: None, addend }
}

fn registers(arch: &Arch, operands: &str) -> Vec<Register> {
    words(operands).filter_map(|word| register(arch, word)).collect()
}

/// Whether some operand is a floating-point or vector register.
fn has_vector(arch: &Arch, operands: &str) -> bool {
    words(operands).filter(|word| register(arch, word).is_none()).any(|word| {
        let kind = word.trim_end_matches(|it: char| it.is_ascii_digit());
        kind != word && "f fa ft fs fcc v q d s b h z".split(' ').any(|it| it == kind)
    })
}

/// The operands of a load or a store: first those with the data, then those with the address.
fn split_at_address<'a>(arch: &Arch, mnemonic: &str, operands: &'a str) -> Option<[&'a str; 2]> {
    let parts = match arch.id {
        ArchId::Loongarch64 if !starts_with_any(mnemonic, LOONGARCH_ACCESSES) => None,
        ArchId::Loongarch64 if !mnemonic.starts_with("am") => operands.split_once(','),
        ArchId::Loongarch64 => operands.rsplit_once(','),
        _ if operands.contains('(') => operands.rsplit_once(','),
        _ => operands.split_once('['),
    };
    parts.map(Into::into)
}

fn memory_operation(arch: &Arch, mnemonic: &str, [data, address]: [&str; 2]) -> Operation {
    let is = |starts| starts_with_any(mnemonic, starts);
    let (first, rest) = data.split_once(',').unwrap_or((data, ""));
    let (writes, reads, loads, stores) = match () {
        _ if is(SWAPS) => (first, rest, true, true),
        _ if is(REVERSED_SWAPS) => (rest, first, true, true),
        _ if is(OTHER_ATOMICS) => return Operation::of_kind(Kind::Opaque),
        // LoongArch has the data and the result in one register.
        _ if is(EXCLUSIVE_STORES) => {
            (first, if rest.is_empty() { first } else { rest }, true, true)
        }
        _ if is("s") => ("", data, false, true),
        _ if is("l") => (data, "", true, false),
        _ => return Operation::of_kind(Kind::Opaque),
    };
    let [writes, reads, base] = [writes, reads, address].map(|it| registers(arch, it));
    let moves_base = address.contains('!') || address.contains("],");
    if address.starts_with("pc") {
        return Operation { writes, ..Operation::default() };
    } else if base == [arch.sp] && (moves_base || writes.len() + reads.len() > 1) {
        return Operation::on_stack(arch.sp, reads, writes);
    } else if moves_base {
        return Operation::of_kind(Kind::Opaque);
    }
    let offset = Some(words(address).find_map(number).unwrap_or(0));
    let (access, addend) =
        (Access { address: base, offset, loads, stores }, (loads != stores).then_some(0));
    Operation { kind: Kind::Plain, reads, writes, access: Some(access), addend }
}
