//! One decoder for each instruction set. Each reduces an instruction to what unwinding needs.

mod aarch64;
mod arm;
mod arm_memory;
mod bits;
mod loongarch;
mod riscv;
mod thumb;
mod x86;
mod zcm;

use qperf_format::arch::{Arch, ArchId};

use super::effect::Decoder;
pub use thumb::decode as decode_thumb;

/// The architecture's usual decoder. `has_zcm` says that RISC-V code may use Zcmp and Zcmt.
pub fn decoder(arch: &Arch, has_zcm: bool) -> Decoder {
    match arch.id {
        ArchId::Riscv64 if has_zcm => zcm::decode::<8>,
        ArchId::Riscv32 if has_zcm => zcm::decode::<4>,
        ArchId::Riscv64 => riscv::decode::<8>,
        ArchId::Riscv32 => riscv::decode::<4>,
        ArchId::Aarch64 => aarch64::decode,
        ArchId::X86_64 => x86::decode::<8>,
        ArchId::I386 => x86::decode::<4>,
        ArchId::Loongarch64 => loongarch::decode,
        ArchId::CortexM => thumb::decode,
        ArchId::Arm => arm::decode,
    }
}
