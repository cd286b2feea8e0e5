//! What x86's mnemonics mean, in Intel's syntax. All but the last step use x86-64's numbers.

use qperf_binary::decode::{Effect, Flow};
use qperf_format::arch::{I386, X86_64};
use qperf_format::rule::{Register, TRAP_PC, USER_SP};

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

/// A register under the name that it has at full width.
fn whole<const WORD: i64>(name: &str) -> Option<Register> {
    let names = if WORD == 8 { X86_64.registers } else { I386.registers };
    register(name).filter(|_| names.contains(&name))
}

/// The effect with i386's numbers for the registers.
fn renumbered(effect: Effect) -> Effect {
    let of = |register: Register| match register {
        RIP => 8,
        0..8 => [0, 2, 1, 3, 6, 7, 5, 4][usize::from(register)],
        _ => register,
    };
    match effect {
        Effect::Add { to, from, offset } => Effect::Add { to: of(to), from: of(from), offset },
        Effect::Load { to, base, offset } => Effect::Load { to: of(to), base: of(base), offset },
        Effect::Store { from, base, offset } => {
            Effect::Store { from: of(from), base: of(base), offset }
        }
        Effect::Clobber(register) => Effect::Clobber(of(register)),
        Effect::AddScaled { .. } | Effect::Set { .. } => unreachable!("no x86 mnemonic means this"),
    }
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
fn address<const WORD: i64>(operand: &str) -> Option<(Register, i64)> {
    let inside = operand
        .trim_start_matches(if WORD == 8 { "qword ptr " } else { "dword ptr " })
        .strip_prefix('[')?
        .strip_suffix(']')?;
    match inside.split(' ').collect::<Vec<_>>()[..] {
        [base] => Some((whole::<WORD>(base)?, 0)),
        [base, "+", offset] => Some((whole::<WORD>(base)?, number(offset)?)),
        [base, "-", offset] => Some((whole::<WORD>(base)?, -number(offset)?)),
        _ => None,
    }
}

pub fn meaning<const WORD: i64>(lines: &[Line], index: usize) -> Option<Meaning> {
    // A prefix on a line of its own belongs to the instruction that follows.
    let prefixes = lines[index..].iter().take_while(|line| line.mnemonic.is_empty()).count();
    let line = lines.get(index + prefixes)?;
    let target = line.target();
    let (flow, effects) = match line.mnemonic {
        "ret" => {
            let popped = WORD + number(line.operand(0)).unwrap_or(0) % 0x1_0000;
            (
                Flow::Return(if WORD == 8 { RIP } else { 8 }),
                vec![transfer(true, RIP, SP, 0), add(SP, SP, popped)],
            )
        }
        "iretq" => {
            (Flow::TrapReturn, vec![transfer(true, TRAP_PC, SP, 0), transfer(true, SP, SP, 24)])
        }
        "iretd" if WORD == 4 => {
            let loads = [transfer(true, TRAP_PC, SP, 0), transfer(true, USER_SP, SP, 12)];
            (Flow::TrapReturn, [&loads[..], &[add(SP, SP, 12)]].concat())
        }
        "call" if WORD == 4 && target == Some(line.address + 5) => {
            (Flow::Next, vec![add(SP, SP, -4)])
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
        _ => (Flow::Next, pointer_effects::<WORD>(line).unwrap_or_else(|| clobbers(line))),
    };
    let effects = if WORD == 8 { effects } else { effects.into_iter().map(renumbered).collect() };
    Some(Meaning { lines: prefixes + 1, flow, effects })
}

fn pointer_effects<const WORD: i64>(line: &Line) -> Option<Vec<Effect>> {
    let (first, second) = (line.operand(0), line.operand(1));
    let is_narrow =
        first.starts_with("word") || register(first).is_some() && whole::<WORD>(first).is_none();
    let width = if is_narrow || matches!(line.mnemonic, "pushf" | "popf") { 2 } else { WORD };
    Some(match (line.mnemonic, whole::<WORD>(first), whole::<WORD>(second)) {
        ("push" | "pushf" | "pushfd" | "pushfq", from, _) => {
            let store = from.map(|from| transfer(false, from, SP, -WORD));
            store.into_iter().chain([add(SP, SP, -width)]).collect()
        }
        // The load comes last, as `pop rsp` keeps what it loaded.
        ("pop", Some(to), _) => vec![add(SP, SP, WORD), transfer(true, to, SP, 0)],
        ("pop" | "popf" | "popfd" | "popfq", ..) => {
            [add(SP, SP, width)].into_iter().chain(register(first).map(Effect::Clobber)).collect()
        }
        (name @ ("pushal" | "popal"), ..) => {
            let (is_pop, top) = if name == "popal" { (true, 32) } else { (false, 0) };
            let slots = [AX, CX, DX, BX, SP, BP, SI, DI].into_iter().zip(1..);
            let moved = slots.map(|(it, slot)| transfer(is_pop, it, SP, top - 4 * slot));
            // The sum comes last, as `popal` skips the stack pointer.
            moved.chain([add(SP, SP, 2 * top - 32)]).collect()
        }
        ("leave", ..) => vec![add(SP, BP, WORD), transfer(true, BP, BP, 0)],
        ("mov", Some(to), Some(from)) => vec![add(to, from, 0)],
        ("mov", Some(to), _) => {
            address::<WORD>(second).map(|(base, at)| vec![transfer(true, to, base, at)])?
        }
        ("mov", _, Some(from)) => {
            address::<WORD>(first).map(|(base, at)| vec![transfer(false, from, base, at)])?
        }
        ("lea", Some(to), _) => {
            address::<WORD>(second).map(|(base, offset)| vec![add(to, base, offset)])?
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
