//! The spelling of one instruction, for each instruction set.

use capstone::{Arch as Family, Capstone, ExtraMode, Mode};
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter};
use qperf_format::arch::{self, Arch};

use super::loongarch;

pub enum Syntax {
    X86 {
        bits: u32,
        formatter: Box<GasFormatter>,
    },
    Riscv(Capstone),
    /// Arm code of either width, in which each instruction is one word.
    Arm(Capstone),
    Thumb(Capstone),
    Loongarch,
}

impl Syntax {
    pub fn of(arch: &Arch) -> Self {
        let is = |others: &[&Arch]| others.contains(&arch);
        if is(&[&arch::X86_64, &arch::I386]) {
            let mut formatter = Box::new(GasFormatter::new());
            let options = formatter.options_mut();
            options.set_uppercase_hex(false);
            options.set_branch_leading_zeros(false);
            options.set_space_after_operand_separator(true);
            Self::X86 { bits: if arch.word == 8 { 64 } else { 32 }, formatter }
        } else if is(&[&arch::RISCV64, &arch::RISCV32]) {
            let mode = if arch.word == 8 { Mode::RiscV64 } else { Mode::RiscV32 };
            Self::Riscv(capstone(Family::RISCV, mode, &[ExtraMode::RiscVC]))
        } else if is(&[&arch::AARCH64]) {
            Self::Arm(capstone(Family::ARM64, Mode::Arm, &[]))
        } else if is(&[&arch::ARM]) {
            Self::Arm(capstone(Family::ARM, Mode::Arm, &[]))
        } else if is(&[&arch::CORTEX_M]) {
            Self::Thumb(capstone(Family::ARM, Mode::Thumb, &[ExtraMode::MClass]))
        } else {
            Self::Loongarch
        }
    }

    /// For Thumb code among Arm code.
    pub fn thumb() -> Self {
        Self::Thumb(capstone(Family::ARM, Mode::Thumb, &[]))
    }

    /// The length and the text of the first instruction. One that is not known shows as a number.
    pub fn spell(&mut self, code: &[u8], address: u64) -> (usize, String) {
        let known = match self {
            Self::X86 { bits, formatter } => {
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
                .and_then(|&word| Some((4, loongarch::spell(u32::from_le_bytes(word), address)?))),
        };
        known.unwrap_or_else(|| {
            let bytes = &code[..self.length_of_unknown(code).min(code.len())];
            let digits = String::from_iter(bytes.iter().rev().map(|byte| format!("{byte:02x}")));
            (bytes.len(), format!(".insn 0x{digits}"))
        })
    }

    /// Whether the last operand of a jump is its distance, and not its target.
    pub fn has_relative_jumps(&self) -> bool {
        matches!(self, Self::Riscv(_))
    }

    fn length_of_unknown(&self, code: &[u8]) -> usize {
        match (self, code) {
            (Self::X86 { .. }, _) => 1,
            (Self::Riscv(_), [low, ..]) if low & 3 != 3 => 2,
            (Self::Thumb(_), [_, high, ..]) if *high < 0xe8 => 2,
            _ => 4,
        }
    }
}

fn capstone(family: Family, mode: Mode, extras: &[ExtraMode]) -> Capstone {
    Capstone::new_raw(family, mode, extras.iter().copied(), None).expect("a built-in architecture")
}
