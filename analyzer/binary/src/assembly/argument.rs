//! Tells from a function's instructions whether it takes an argument. Their text is searched, since the
//! decoders follow only the reads that matter to unwinding.

use std::collections::BTreeSet;

use qperf_format::arch::ArchId;

use super::Disassembler;
use crate::decode::{Flow, Function};
use crate::files::{Binary, SymbolTable};

/// Whether the function at `start` may use its first argument. It does not if it runs straight to a
/// return and never reads the argument's register.
pub fn may_use_argument(binary: &Binary, symbols: &SymbolTable, start: u64) -> bool {
    let (arch, function) = (binary.arch(), Function::at(binary, symbols, start));
    let register = arch.arguments.first().copied().unwrap_or(arch.sp);
    let names: &[&str] = match arch.id {
        ArchId::Riscv64 | ArchId::Riscv32 | ArchId::Loongarch64 => &["a0"],
        ArchId::Aarch64 => &["x0", "w0"],
        ArchId::Arm | ArchId::CortexM => &["r0"],
        ArchId::X86_64 => &["rdi", "edi", "di", "dil"],
        ArchId::I386 => &["esp"],
    };
    let mut disassembler = Disassembler::new(binary, symbols);
    let mut body =
        function.listing.iter().take_while(|(it, _)| !matches!(it.flow, Flow::Return(_)));
    body.any(|(instruction, effects)| {
        let lines = disassembler.list(instruction.address..instruction.end, &BTreeSet::new());
        let words = lines.iter().flat_map(|it| it.text.split(|it: char| !it.is_alphanumeric()));
        let is_written = effects.iter().any(|it| it.written() == Some(register));
        instruction.flow != Flow::Next
            || words.filter(|word| names.contains(word)).count() > is_written.into()
    })
}
