//! One decoder for each instruction set.

mod aarch64;
mod bits;
mod loongarch;
mod riscv;
mod thumb;
mod x86;

use qperf_format::arch::{self, Arch};

use super::effect::Decoder;

pub fn decoder(arch: &Arch) -> Decoder {
    let decoders: [(&Arch, Decoder); arch::ALL.len()] = [
        (&arch::RISCV64, riscv::decode::<8>),
        (&arch::RISCV32, riscv::decode::<4>),
        (&arch::AARCH64, aarch64::decode),
        (&arch::X86_64, x86::decode),
        (&arch::LOONGARCH64, loongarch::decode),
        (&arch::CORTEX_M, thumb::decode),
    ];
    decoders.into_iter().find(|&(known, _)| known == arch).expect("one for each architecture").1
}
