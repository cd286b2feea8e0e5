//! Disassembles machine code into text, for `annotate` and the report page.

mod disassembler;
mod loongarch;
mod printer;

pub use disassembler::{AssemblyLine, Disassembler};
pub(crate) use loongarch::REGISTERS as LOONGARCH_REGISTERS;
