//! x86-64, through iced.

use iced_x86::{
    Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind,
};
use qperf_format::rule::{Register, TRAP_PC};

use crate::decode::effect::{Effect, Flow};

const CX: Register = 2;
const BP: Register = 6;
const SP: Register = 7;
/// DWARF's number for the return address, which `ret` loads.
const RIP: Register = 16;

pub fn decode(code: &[u8], address: u64, effects: &mut Vec<Effect>) -> Option<(usize, Flow)> {
    let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let instruction = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes => return None,
        _ => return Some((1, Flow::Stop)),
    }
    let target = instruction.near_branch_target();
    let flow = match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Ret) => {
            effects.push(Effect::Load { to: RIP, base: SP, offset: 0 });
            effects.push(Effect::bump(SP, instruction.stack_pointer_increment()));
            Flow::Return(RIP)
        }
        (_, Mnemonic::Iretq) => {
            effects.push(Effect::Load { to: TRAP_PC, base: SP, offset: 0 });
            effects.push(Effect::Load { to: SP, base: SP, offset: 24 });
            Flow::TrapReturn
        }
        (_, Mnemonic::Sysretq) => {
            effects.push(Effect::copy(TRAP_PC, CX));
            Flow::TrapReturn
        }
        (_, Mnemonic::Int3) | (FlowControl::Exception, _) => Flow::Stop,
        (FlowControl::Call, Mnemonic::Call) => Flow::Call(Some(target)),
        (FlowControl::IndirectCall, _) => Flow::Call(None),
        (FlowControl::UnconditionalBranch, _) => Flow::Jump(target),
        (_, Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne | Mnemonic::Xbegin) => {
            clobbers(&instruction, effects);
            Flow::Branch(target)
        }
        (FlowControl::ConditionalBranch, _) => Flow::Branch(target),
        (FlowControl::IndirectBranch | FlowControl::Return, _) => Flow::Indirect,
        _ => {
            data(&instruction, effects);
            Flow::Next
        }
    };
    Some((instruction.len(), flow))
}

/// DWARF's number for the general register that this one is, or is a piece of.
fn general(register: iced_x86::Register) -> Option<Register> {
    const DWARF_ORDER: [Register; 16] = [0, 2, 1, 3, SP, BP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| DWARF_ORDER[register.full_register().number()])
}

fn data(instruction: &Instruction, effects: &mut Vec<Effect>) {
    let operand = |index| {
        Some(instruction.op_register(index))
            .filter(|_| instruction.op_kind(index) == OpKind::Register)
    };
    let whole = |index| operand(index).filter(|register| register.is_gpr64()).and_then(general);
    let is_plain =
        instruction.memory_index() == iced_x86::Register::None && !instruction.has_segment_prefix();
    let base = Some(instruction.memory_base())
        .filter(|base| base.is_gpr64() && is_plain)
        .and_then(general);
    let offset = instruction.memory_displacement64() as i32;
    let immediate = instruction.try_immediate(1).ok().map(|value| value as i32);
    match (instruction.mnemonic(), whole(0), whole(1), base, immediate) {
        (Mnemonic::Push | Mnemonic::Pushf | Mnemonic::Pushfq, from, ..) => {
            effects.extend(from.map(|from| Effect::Store { from, base: SP, offset: -8 }));
            effects.push(Effect::bump(SP, instruction.stack_pointer_increment()));
        }
        (Mnemonic::Pop, Some(SP), ..) => effects.push(Effect::Load { to: SP, base: SP, offset: 0 }),
        (Mnemonic::Pop | Mnemonic::Popf | Mnemonic::Popfq, to, ..) => {
            let load = to.map(|to| Effect::Load { to, base: SP, offset: 0 });
            effects.extend(load.or(operand(0).and_then(general).map(Effect::Clobber)));
            effects.push(Effect::bump(SP, instruction.stack_pointer_increment()));
        }
        (Mnemonic::Leave, ..) => {
            effects.extend([
                Effect::copy(SP, BP),
                Effect::Load { to: BP, base: SP, offset: 0 },
                Effect::bump(SP, 8),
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
        _ => clobbers(instruction, effects),
    }
}

/// Clobbers every general register that the instruction may write, whether it names it or not.
fn clobbers(instruction: &Instruction, effects: &mut Vec<Effect>) {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
    let written = (info.used_registers().iter())
        .filter(|used| matches!(used.access(), Write | CondWrite | ReadWrite | ReadCondWrite));
    effects.extend(written.filter_map(|used| general(used.register())).map(Effect::Clobber));
}
