//! What x86-64's mnemonics mean, in Intel's syntax.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::arch::X86_64;
use qperf_format::rule::{Register, TRAP_PC};

use super::meaning::{Meaning, add, transfer};
use super::objdump::{Line, number};

const AX: Register = 0;
const DX: Register = 1;
const CX: Register = 2;
const BX: Register = 3;
const SI: Register = 4;
const DI: Register = 5;
const BP: Register = 6;
const SP: Register = 7;
const R11: Register = 11;
const RIP: Register = 16;

/// A register under its 64-bit name.
fn whole(name: &str) -> Option<Register> {
    X86_64.registers.iter().position(|&known| known == name).map(|number| number as Register)
}

/// A register under any of its names.
fn register(name: &str) -> Option<Register> {
    match name {
        "rax" | "eax" | "ax" | "al" | "ah" => Some(AX),
        "rdx" | "edx" | "dx" | "dl" | "dh" => Some(DX),
        "rcx" | "ecx" | "cx" | "cl" | "ch" => Some(CX),
        "rbx" | "ebx" | "bx" | "bl" | "bh" => Some(BX),
        "rsi" | "esi" | "si" | "sil" => Some(SI),
        "rdi" | "edi" | "di" | "dil" => Some(DI),
        "rbp" | "ebp" | "bp" | "bpl" => Some(BP),
        "rsp" | "esp" | "sp" | "spl" => Some(SP),
        _ => name.strip_prefix('r')?.trim_end_matches(['d', 'w', 'b']).parse().ok(),
    }
}

/// The base and the offset in `qword ptr [rsp + 8]`, if the address has nothing else.
fn address(operand: &str) -> Option<(Register, i64)> {
    let inside = operand.trim_start_matches("qword ptr ").strip_prefix('[')?.strip_suffix(']')?;
    match inside.split(' ').collect::<Vec<_>>()[..] {
        [base] => Some((whole(base)?, 0)),
        [base, "+", offset] => Some((whole(base)?, number(offset)?)),
        [base, "-", offset] => Some((whole(base)?, -number(offset)?)),
        _ => None,
    }
}

pub fn meaning(lines: &[Line], index: usize) -> Option<Meaning> {
    // A prefix on a line of its own belongs to the instruction that follows.
    let prefixes = lines[index..].iter().take_while(|line| line.mnemonic.is_empty()).count();
    let line = lines.get(index + prefixes)?;
    let target = line.target();
    let (flow, effects) = match line.mnemonic {
        "ret" => {
            let popped = 8 + number(line.operand(0)).unwrap_or(0) % 0x1_0000;
            (Flow::Return(RIP), vec![transfer(true, RIP, SP, 0), add(SP, SP, popped)])
        }
        "iretq" => {
            (Flow::TrapReturn, vec![transfer(true, TRAP_PC, SP, 0), transfer(true, SP, SP, 24)])
        }
        "sysretq" => (Flow::TrapReturn, vec![add(TRAP_PC, CX, 0)]),
        "int3" | "ud0" | "ud1" | "ud2" => (Flow::Stop, vec![]),
        "call" | "lcall" => (Flow::Call(target), vec![]),
        "jmp" | "ljmp" => (target.map_or(Flow::Indirect, Flow::Jump), vec![]),
        // These go to code of another width or segment, where no rule can follow.
        "retf" | "retfq" | "iret" | "iretd" | "sysret" | "sysexit" | "sysexitq" | "rsm" => {
            (Flow::Indirect, vec![])
        }
        "loop" | "loope" | "loopne" => (Flow::Branch(target?), vec![Effect::Clobber(CX)]),
        "xbegin" => (Flow::Branch(target?), vec![Effect::Clobber(AX)]),
        name if name.starts_with('j') => (Flow::Branch(target?), vec![]),
        _ => (Flow::Next, pointer_effects(line).unwrap_or_else(|| clobbers(line))),
    };
    Some(Meaning { lines: prefixes + 1, flow, effects })
}

fn pointer_effects(line: &Line) -> Option<Vec<Effect>> {
    let (first, second) = (line.operand(0), line.operand(1));
    let is_narrow =
        first.starts_with("word") || register(first).is_some() && whole(first).is_none();
    let width = if is_narrow || matches!(line.mnemonic, "pushf" | "popf") { 2 } else { 8 };
    Some(match (line.mnemonic, whole(first), whole(second)) {
        ("push" | "pushf" | "pushfq", from, _) => {
            let store = from.map(|from| transfer(false, from, SP, -8));
            store.into_iter().chain([add(SP, SP, -width)]).collect()
        }
        // The load comes last, as `pop rsp` keeps what it loaded.
        ("pop", Some(to), _) => vec![add(SP, SP, 8), transfer(true, to, SP, 0)],
        ("pop" | "popf" | "popfq", ..) => {
            [add(SP, SP, width)].into_iter().chain(register(first).map(Effect::Clobber)).collect()
        }
        ("leave", ..) => vec![add(SP, BP, 8), transfer(true, BP, BP, 0)],
        ("mov", Some(to), Some(from)) => vec![add(to, from, 0)],
        ("mov", Some(to), _) => {
            address(second).map(|(base, at)| vec![transfer(true, to, base, at)])?
        }
        ("mov", _, Some(from)) => {
            address(first).map(|(base, at)| vec![transfer(false, from, base, at)])?
        }
        ("lea", Some(to), _) => {
            address(second).map(|(base, offset)| vec![add(to, base, offset)])?
        }
        ("add", Some(to), _) => vec![add(to, to, number(second)?)],
        ("sub", Some(to), _) => vec![add(to, to, -number(second)?)],
        _ => return None,
    })
}

fn clobbers(line: &Line) -> Vec<Effect> {
    let (name, first) = (line.mnemonic, line.operand(0));
    let is_byte =
        first.starts_with("byte") || register(first).is_some() && first.ends_with(['l', 'h', 'b']);
    let has_string = |register| line.operands.iter().any(|it| it.ends_with(register));
    let string = ["movs", "cmps", "stos", "scas", "lods", "ins", "outs"].into_iter().find(|it| {
        matches!(name.strip_prefix(it), Some("b" | "w" | "d" | "q"))
            && !line.operands.iter().any(|it| it.starts_with("xmm"))
    });
    // How many of the first operands are written, and which registers are without being named.
    let (named, implied): (usize, &[Register]) = match (name, string) {
        (_, Some("movs" | "cmps")) => (0, &[SI, DI]),
        (_, Some("lods")) => (0, &[SI, AX]),
        (_, Some(_)) if has_string("si]") => (0, &[SI]),
        (_, Some(_)) => (0, &[DI]),
        ("mul" | "imul" | "div" | "idiv", _) if line.operands.len() == 1 => {
            (0, if is_byte { &[AX] } else { &[AX, DX] })
        }
        ("xchg" | "xadd" | "mulx", _) => (2, &[]),
        ("cmpxchg", _) => (1, &[AX]),
        ("cbw" | "cwde" | "cdqe" | "lahf" | "xlatb" | "pvalidate" | "rmpadjust", _) => (0, &[AX]),
        ("cwd" | "cdq" | "cqo", _) => (0, &[DX]),
        ("cmpxchg8b" | "cmpxchg16b" | "rdtsc" | "rdmsr" | "rdpmc" | "rdpkru" | "xgetbv", _) => {
            (0, &[AX, DX])
        }
        ("rdtscp", _) => (0, &[AX, CX, DX]),
        ("cpuid" | "encls", _) => (0, &[AX, BX, CX, DX]),
        ("syscall", _) => (0, &[CX, R11]),
        ("enter", _) => (0, &[SP, BP]),
        ("pcmpestri" | "pcmpistri" | "vpcmpestri" | "vpcmpistri", _) => (0, &[CX]),
        ("cmp" | "test" | "bt" | "nop" | "out" | "ltr" | "lldt" | "lmsw" | "verw" | "verr", _) => {
            (0, &[])
        }
        ("wrfsbase" | "wrgsbase" | "tpause" | "umwait" | "umonitor" | "incsspq" | "ptwrite", _) => {
            (0, &[])
        }
        ("invpcid" | "invept" | "invvpid" | "invlpga" | "vmwrite" | "movdir64b" | "enqcmds", _) => {
            (0, &[])
        }
        _ => (1, &[]),
    };
    let named = line.operands.iter().take(named).filter_map(|operand| register(operand));
    let counter = (line.is_repeated && string.is_some()).then_some(CX);
    named.chain(implied.iter().copied()).chain(counter).map(Effect::Clobber).collect()
}
