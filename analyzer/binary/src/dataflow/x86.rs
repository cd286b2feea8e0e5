//! Makes an [`Operation`] of an x86 instruction, from what iced says that it uses.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use qperf_format::arch::Arch;
use qperf_format::rule::Register;

use super::operation::{Access, FLAGS, Kind, Operation};

pub fn operation(arch: &Arch, code: &[u8], address: u64) -> Operation {
    use Mnemonic::*;
    let bits = 8 * u32::from(arch.word);
    let instruction = Decoder::with_ip(bits, code, address, DecoderOptions::NONE).decode();
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&instruction);
    let is_followed = |it: iced_x86::Register| it.is_gpr() || it.is_segment_register();
    let kind = match instruction.mnemonic() {
        Pause => return Operation::of_kind(Kind::Pause),
        Syscall | Sysenter | Int | Int3 | Vmcall => return Operation::of_kind(Kind::SystemCall),
        Leave => return Operation::on_stack(arch.sp, Vec::new(), vec![arch.fp]),
        In | Rdtsc | Rdtscp | Rdmsr => Kind::Input,
        INVALID | Xadd => Kind::Opaque,
        _ if instruction.is_string_instruction() => Kind::Opaque,
        _ if !info.used_registers().iter().all(|it| is_followed(it.register())) => Kind::Opaque,
        _ => Kind::Plain,
    };
    let used = |wanted: fn(OpAccess) -> bool| {
        let all = info.used_registers().iter().filter(|it| wanted(it.access()));
        Vec::from_iter(all.filter_map(|it| number(arch, it.register())).filter(|&it| it != arch.sp))
    };
    let (mut reads, mut writes) = (used(is_read), used(is_written));
    if instruction.is_stack_instruction() {
        return Operation::on_stack(arch.sp, reads, writes);
    }
    let access = info.used_memory().first().map(|memory| Access {
        address: [memory.base(), memory.index()]
            .iter()
            .filter_map(|&it| number(arch, it))
            .collect(),
        offset: Some(memory.displacement().cast_signed()),
        loads: is_read(memory.access()),
        stores: is_written(memory.access()),
    });
    // A register that both forms the address and has data is listed twice.
    for register in access.iter().flat_map(|it| &it.address) {
        reads.iter().position(|it| it == register).map(|index| reads.remove(index));
    }
    let has_constant = !matches!(instruction.op1_kind(), OpKind::Register | OpKind::Memory);
    let constant = has_constant.then(|| instruction.try_immediate(1).ok()).flatten();
    let addend = match instruction.mnemonic() {
        Inc => Some(1),
        Dec => Some(-1),
        Add => constant.map(u64::cast_signed),
        Sub => constant.map(|it| it.cast_signed().wrapping_neg()),
        Mov => (!has_constant).then_some(0),
        Lea if reads.len() == 1 && instruction.memory_index() == iced_x86::Register::None => {
            Some(instruction.memory_displacement64().cast_signed())
        }
        _ => None,
    };
    // These updates of memory change nothing when they are repeated, as a constant's addition would.
    let repeats_harmlessly =
        matches!(instruction.mnemonic(), Xchg | Cmpxchg | Bts | Btr | Or | And);
    if access.as_ref().is_some_and(|it| it.loads && it.stores)
        && addend.is_none()
        && !repeats_harmlessly
    {
        return Operation::of_kind(Kind::Opaque);
    }
    reads.extend((instruction.rflags_read() != 0 && addend.is_none()).then_some(FLAGS));
    writes.extend((instruction.rflags_modified() != 0).then_some(FLAGS));
    Operation { kind, reads, writes, access, addend }
}

/// A write that may not happen keeps the old value, and so counts as a read too.
fn is_read(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Write | OpAccess::NoMemAccess)
}

fn is_written(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn number(arch: &Arch, register: iced_x86::Register) -> Option<Register> {
    const X86_64: [Register; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let number = register.is_gpr().then(|| register.full_register().number())?;
    // The psABI's numbers, which `Arch` uses, differ from those in the encoding.
    Some(X86_64.get(number).filter(|_| arch.word == 8).copied().unwrap_or(number as Register))
}
