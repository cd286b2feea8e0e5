//! One decoder for each instruction set.

mod aarch64;
mod arm;
mod arm_memory;
mod bits;
mod loongarch;
mod riscv;
mod thumb;
mod x86;
mod zcm;

use qperf_format::arch::{self, Arch};

use super::effect::Decoder;

pub fn decoder(arch: &Arch) -> Decoder {
    let decoders: [(&Arch, Decoder); arch::ALL.len()] = [
        (&arch::RISCV64, riscv::decode::<8>),
        (&arch::RISCV32, riscv::decode::<4>),
        (&arch::AARCH64, aarch64::decode),
        (&arch::X86_64, x86::decode::<8>),
        (&arch::I386, x86::decode::<4>),
        (&arch::ARM, arm::decode),
        (&arch::LOONGARCH64, loongarch::decode),
        (&arch::CORTEX_M, thumb::decode),
    ];
    decoders.into_iter().find(|&(known, _)| known == arch).expect("one for each architecture").1
}

pub fn thumb_decoder() -> Decoder {
    thumb::decode
}

/// For RISC-V code that may use Zcmp and Zcmt.
pub fn zcm_decoder(arch: &Arch) -> Decoder {
    if arch.word == 8 { zcm::decode::<8> } else { zcm::decode::<4> }
}
