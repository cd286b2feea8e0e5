//! x86-64 and i386, through iced. `WORD` is the bytes in a register.

use iced_x86::{
    Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind,
};
use qperf_format::rule::{Register, TRAP_PC, USER_SP};

use crate::decode::effect::{Effect, Flow};

/// The registers of one width, in DWARF's numbers.
struct Width {
    word: i32,
    /// In the processor's order.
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
            effects
                .extend([Effect::Load { to: USER_SP, base: sp, offset: 12 }, Effect::bump(sp, 12)]);
            Flow::TrapReturn
        }
        // This is how code finds its own address.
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
    /// The general register that this one is, or is a piece of.
    fn general(&self, register: iced_x86::Register) -> Option<Register> {
        register.is_gpr().then(|| self.general[register.full_register().number()])
    }

    fn is_whole(&self, register: iced_x86::Register) -> bool {
        if self.word == 8 { register.is_gpr64() } else { register.is_gpr32() }
    }
}

fn data(width: &Width, instruction: &Instruction, effects: &mut Vec<Effect>) {
    let (&Width { word, sp, bp, .. }, general) = (width, |register| width.general(register));
    let operand = |index| {
        Some(instruction.op_register(index))
            .filter(|_| instruction.op_kind(index) == OpKind::Register)
    };
    let whole =
        |index| operand(index).filter(|&register| width.is_whole(register)).and_then(general);
    let is_plain =
        instruction.memory_index() == iced_x86::Register::None && !instruction.has_segment_prefix();
    let base = Some(instruction.memory_base())
        .filter(|&base| width.is_whole(base) && is_plain)
        .and_then(general);
    let offset = instruction.memory_displacement64() as i32;
    let immediate = instruction.try_immediate(1).ok().map(|value| value as i32);
    match (instruction.mnemonic(), whole(0), whole(1), base, immediate) {
        (Mnemonic::Push | Mnemonic::Pushf | Mnemonic::Pushfd | Mnemonic::Pushfq, from, ..) => {
            effects.extend(from.map(|from| Effect::Store { from, base: sp, offset: -word }));
            effects.push(Effect::bump(sp, instruction.stack_pointer_increment()));
        }
        (Mnemonic::Pop, Some(to), ..) if to == sp => {
            effects.push(Effect::Load { to, base: sp, offset: 0 })
        }
        (Mnemonic::Pop | Mnemonic::Popf | Mnemonic::Popfd | Mnemonic::Popfq, to, ..) => {
            let load = to.map(|to| Effect::Load { to, base: sp, offset: 0 });
            effects.extend(load.or(operand(0).and_then(general).map(Effect::Clobber)));
            effects.push(Effect::bump(sp, instruction.stack_pointer_increment()));
        }
        (Mnemonic::Pushad | Mnemonic::Popad, ..) => {
            let step = instruction.stack_pointer_increment();
            let slots = width.general.iter().zip((0..8).rev().map(|slot| step.min(0) + 4 * slot));
            let moved = slots.filter(|&(&register, _)| register != sp || step < 0);
            effects.extend(moved.map(|(&it, offset)| Effect::transfer(step > 0, it, sp, offset)));
            effects.push(Effect::bump(sp, step));
        }
        (Mnemonic::Leave, ..) => {
            effects.extend([
                Effect::copy(sp, bp),
                Effect::Load { to: bp, base: sp, offset: 0 },
                Effect::bump(sp, word),
            ]);
        }
        (Mnemonic::Mov, Some(to), Some(from), ..) => effects.push(Effect::copy(to, from)),
        (Mnemonic::Mov, Some(to), _, Some(base), _) => {
            effects.push(Effect::Load { to, base, offset })
        }
        (Mnemonic::Mov, _, Some(from), Some(base), _) => {
            effects.push(Effect::Store { from, base, offset })
        }
        (Mnemonic::Lea, Some(to), _, Some(from), _) => {
            effects.push(Effect::Add { to, from, offset })
        }
        (Mnemonic::Add, Some(to), _, _, Some(amount)) => effects.push(Effect::bump(to, amount)),
        (Mnemonic::Sub, Some(to), _, _, Some(amount)) => {
            effects.push(Effect::bump(to, amount.wrapping_neg()))
        }
        // These are common, and simple enough to spare the question to iced.
        (Mnemonic::Mov, ..) => effects.extend(operand(0).and_then(general).map(Effect::Clobber)),
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop, ..) => {}
        _ => clobbers(width, instruction, effects),
    }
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
