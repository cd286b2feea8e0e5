//! Decodes x86-64 and i386, through iced, into their effects on registers and control flow. `WORD`
//! is the number of bytes in a register.

use iced_x86::{
    Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind,
};
use qperf_format::rule::{Register, TRAP_PC, USER_SP};

use crate::decode::effect::{Effect, Flow};

/// The registers of one width, in DWARF's numbers.
struct Width {
    word: i32,
    /// The general registers, in the order in which instructions encode them.
    general: &'static [Register],
    sp: Register,
    bp: Register,
    /// The return address, which `ret` loads.
    ip: Register,
}

const WIDE: Width = Width {
    word: 8,
    general: &[0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15],
    sp: 7,
    bp: 6,
    ip: 16,
};
const NARROW: Width = Width { word: 4, general: &[0, 1, 2, 3, 4, 5, 6, 7], sp: 4, bp: 5, ip: 8 };

pub fn decode<const WORD: u32>(
    code: &[u8],
    address: u64,
    effects: &mut Vec<Effect>,
) -> Option<(usize, Flow)> {
    let width @ &Width { sp, ip, .. } = if WORD == 8 { &WIDE } else { &NARROW };
    let mut decoder = Decoder::with_ip(8 * WORD, code, address, DecoderOptions::NONE);
    let instruction = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes => return None,
        _ => return Some((1, Flow::Stop)),
    }
    // Segments are taken to start at zero.
    let is_far = instruction.is_jmp_far() || instruction.is_call_far();
    let target =
        if is_far { instruction.far_branch32().into() } else { instruction.near_branch_target() };
    let flow = match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Ret) => {
            effects.push(Effect::Load { to: ip, base: sp, offset: 0 });
            effects.push(Effect::bump(sp, instruction.stack_pointer_increment()));
            Flow::Return(ip)
        }
        (_, Mnemonic::Iretq) => {
            effects.push(Effect::Load { to: TRAP_PC, base: sp, offset: 0 });
            effects.push(Effect::Load { to: sp, base: sp, offset: 24 });
            Flow::TrapReturn
        }
        // Only a trap from user mode pushes a stack pointer.
        (_, Mnemonic::Iretd) if WORD == 4 => {
            effects.push(Effect::Load { to: TRAP_PC, base: sp, offset: 0 });
            effects.push(Effect::Load { to: USER_SP, base: sp, offset: 12 });
            effects.push(Effect::bump(sp, 12));
            Flow::TrapReturn
        }
        // A call of the next instruction is how i386 code finds its own address.
        (FlowControl::Call, Mnemonic::Call) if WORD == 4 && target == instruction.next_ip() => {
            effects.push(Effect::bump(sp, -4));
            Flow::Next
        }
        (_, Mnemonic::Sysretq) => {
            effects.push(Effect::copy(TRAP_PC, width.general[1]));
            Flow::TrapReturn
        }
        (_, Mnemonic::Int3) | (FlowControl::Exception, _) => Flow::Stop,
        (FlowControl::Call, Mnemonic::Call) => Flow::Call(Some(target)),
        (FlowControl::IndirectCall, _) => Flow::Call(None),
        (FlowControl::UnconditionalBranch, _) => Flow::Jump(target),
        (_, Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne | Mnemonic::Xbegin) => {
            clobbers(width, &instruction, effects);
            Flow::Branch(target)
        }
        (FlowControl::ConditionalBranch, _) => Flow::Branch(target),
        (FlowControl::IndirectBranch | FlowControl::Return, _) => Flow::Indirect,
        _ => {
            data(width, &instruction, effects);
            Flow::Next
        }
    };
    Some((instruction.len(), flow))
}

impl Width {
    /// The general register that `register` is, or is a part of.
    fn general(&self, register: iced_x86::Register) -> Option<Register> {
        register.is_gpr().then(|| self.general[register.full_register().number()])
    }

    /// The general register that `register` is, if that has the full width.
    fn whole(&self, register: iced_x86::Register) -> Option<Register> {
        if register.size() == self.word as usize { self.general(register) } else { None }
    }
}

fn data(width: &Width, instruction: &Instruction, effects: &mut Vec<Effect>) {
    let (&Width { word, sp, bp, .. }, general) = (width, |register| width.general(register));
    let operand = |index| {
        (instruction.op_kind(index) == OpKind::Register).then(|| instruction.op_register(index))
    };
    let whole = |index| width.whole(operand(index)?);
    let is_plain =
        instruction.memory_index() == iced_x86::Register::None && !instruction.has_segment_prefix();
    let base = if is_plain { width.whole(instruction.memory_base()) } else { None };
    let offset = instruction.memory_displacement64() as i32;
    let immediate = instruction.try_immediate(1).ok().map(|value| value as i32);
    let step = || instruction.stack_pointer_increment();
    let clobber = || operand(0).and_then(general).map(Effect::Clobber);
    let last = match (instruction.mnemonic(), whole(0), whole(1), base, immediate) {
        (Mnemonic::Push | Mnemonic::Pushf | Mnemonic::Pushfd | Mnemonic::Pushfq, from, ..) => {
            effects.extend(from.map(|from| Effect::Store { from, base: sp, offset: -word }));
            Effect::bump(sp, step())
        }
        (Mnemonic::Pop, Some(to), ..) if to == sp => Effect::Load { to, base: sp, offset: 0 },
        (Mnemonic::Pop | Mnemonic::Popf | Mnemonic::Popfd | Mnemonic::Popfq, to, ..) => {
            effects.extend(to.map(|to| Effect::Load { to, base: sp, offset: 0 }).or_else(clobber));
            Effect::bump(sp, step())
        }
        (Mnemonic::Pushad | Mnemonic::Popad, ..) => {
            let step = step();
            let slots = width.general.iter().zip((0..8).rev().map(|slot| step.min(0) + 4 * slot));
            let moved = slots.filter(|&(&register, _)| register != sp || step < 0);
            effects.extend(moved.map(|(&it, offset)| Effect::transfer(step > 0, it, sp, offset)));
            Effect::bump(sp, step)
        }
        (Mnemonic::Leave, ..) => {
            effects.extend([Effect::copy(sp, bp), Effect::Load { to: bp, base: sp, offset: 0 }]);
            Effect::bump(sp, word)
        }
        (Mnemonic::Mov, Some(to), Some(from), ..) => Effect::copy(to, from),
        (Mnemonic::Mov, Some(to), _, Some(base), _) => Effect::Load { to, base, offset },
        (Mnemonic::Mov, _, Some(from), Some(base), _) => Effect::Store { from, base, offset },
        (Mnemonic::Lea, Some(to), _, Some(from), _) => Effect::Add { to, from, offset },
        (Mnemonic::Add, Some(to), _, _, Some(amount)) => Effect::bump(to, amount),
        (Mnemonic::Sub, Some(to), _, _, Some(amount)) => Effect::bump(to, amount.wrapping_neg()),
        // These instructions are common, and simple enough to skip iced's slower analysis.
        (Mnemonic::Mov, ..) => return effects.extend(clobber()),
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop, ..) => return,
        _ => return clobbers(width, instruction, effects),
    };
    effects.push(last);
}

/// Clobbers every general register that the instruction may write, whether it names it or not.
fn clobbers(width: &Width, instruction: &Instruction, effects: &mut Vec<Effect>) {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
    let written = (info.used_registers().iter())
        .filter(|used| matches!(used.access(), Write | CondWrite | ReadWrite | ReadCondWrite));
    effects.extend(written.filter_map(|used| width.general(used.register())).map(Effect::Clobber));
}
