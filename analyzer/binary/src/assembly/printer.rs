//! Prints one instruction as assembly: by iced for x86, by a table for LoongArch, and by Capstone
//! for the other instruction sets.

use capstone::{Arch as Family, Capstone, ExtraMode, Mode};
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};
use qperf_format::arch::{Arch, ArchId};

use super::loongarch;

pub enum Printer {
    /// The number is the width of an address in bits.
    X86(u32, Box<GasFormatter>),
    Riscv(Capstone),
    /// AArch64 or 32-bit Arm code, in which each instruction has four bytes.
    Arm(Capstone),
    Thumb(Capstone),
    Loongarch,
}

impl Printer {
    pub fn of(arch: &Arch) -> Self {
        let riscv = |mode| Self::Riscv(capstone(Family::RISCV, mode, &[ExtraMode::RiscVC]));
        match arch.id {
            ArchId::X86_64 | ArchId::I386 => {
                let mut formatter = Box::new(GasFormatter::new());
                let options = formatter.options_mut();
                options.set_uppercase_hex(false);
                options.set_branch_leading_zeros(false);
                options.set_space_after_operand_separator(true);
                Self::X86(8 * u32::from(arch.word), formatter)
            }
            ArchId::Riscv64 => riscv(Mode::RiscV64),
            ArchId::Riscv32 => riscv(Mode::RiscV32),
            ArchId::Aarch64 => Self::Arm(capstone(Family::ARM64, Mode::Arm, &[])),
            ArchId::Arm => Self::Arm(capstone(Family::ARM, Mode::Arm, &[])),
            ArchId::CortexM => {
                Self::Thumb(capstone(Family::ARM, Mode::Thumb, &[ExtraMode::MClass]))
            }
            ArchId::Loongarch64 => Self::Loongarch,
        }
    }

    /// The printer for Thumb code in a file that has Arm code too.
    pub fn thumb() -> Self {
        Self::Thumb(capstone(Family::ARM, Mode::Thumb, &[]))
    }

    /// The length and the text of the first instruction. An unknown instruction shows as `.insn`.
    pub fn print(&mut self, code: &[u8], address: u64) -> (usize, String) {
        let known = match self {
            Self::X86(bits, formatter) => {
                let decoded = Decoder::with_ip(*bits, code, address, DecoderOptions::NONE).decode();
                let mut text = String::new();
                formatter.format(&decoded, &mut text);
                (!decoded.is_invalid()).then(|| (decoded.len(), text))
            }
            Self::Riscv(engine) | Self::Arm(engine) | Self::Thumb(engine) => {
                engine.disasm_count(code, address, 1).ok().and_then(|all| {
                    let first = all.first()?;
                    let text = format!("{} {}", first.mnemonic()?, first.op_str()?);
                    Some((first.len(), text.trim_end().to_owned()))
                })
            }
            Self::Loongarch => code
                .first_chunk()
                .and_then(|&word| Some((4, loongarch::print(u32::from_le_bytes(word), address)?))),
        };
        known.unwrap_or_else(|| {
            let bytes = &code[..self.length_of_unknown(code).min(code.len())];
            let digits = String::from_iter(bytes.iter().rev().map(|byte| format!("{byte:02x}")));
            (bytes.len(), format!(".insn 0x{digits}"))
        })
    }

    fn length_of_unknown(&self, code: &[u8]) -> usize {
        match self {
            Self::X86(..) => 1,
            Self::Riscv(_) if code.first().is_some_and(|low| low & 3 != 3) => 2,
            Self::Thumb(_) if code.get(1).is_some_and(|&high| high < 0xe8) => 2,
            Self::Riscv(_) | Self::Thumb(_) | Self::Arm(_) | Self::Loongarch => 4,
        }
    }
}

fn capstone(family: Family, mode: Mode, extras: &[ExtraMode]) -> Capstone {
    Capstone::new_raw(family, mode, extras.iter().copied(), None).expect("a built-in architecture")
}
