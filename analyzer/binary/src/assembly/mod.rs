//! Disassembles machine code into text, for `annotate` and the report page.

mod argument;
mod disassembler;
mod loongarch;
mod printer;

pub use argument::may_use_argument;
pub use disassembler::{AssemblyLine, Disassembler};
pub(crate) use loongarch::REGISTERS as LOONGARCH_REGISTERS;
