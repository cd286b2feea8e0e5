//! Applies the relocations that matter for reading an object file: those of calls, jumps and
//! tables. The layout of each field is from the architecture's ELF supplement.

use goblin::elf::reloc::*;
use qperf_format::arch::{Arch, ArchId};

use crate::files::NewSection;
use Action::{Absolute, Add, Leave, Relative, Subtract};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Absolute,
    Relative,
    Add,
    Subtract,
    /// A loader changes the field, but qperf does not need its value.
    Leave,
}

/// A run of bits that is copied from the value into the field: `(lowest bit in the value, width,
/// lowest bit in the field, bias)`. The bias is added first, to offset a sign-extended lower piece.
type Piece = (u32, u32, u32, u64);

#[derive(Clone, Copy)]
pub struct RelocationType {
    /// The length of the field in bytes, or zero for a LEB128 number.
    pub bytes: usize,
    /// A linker may rewrite this many bytes before the field too.
    pub opcode_bytes: u64,
    pub action: Action,
    /// Where the value's bits go. If this is empty, the value fills the whole field.
    pieces: &'static [Piece],
}

const SIX_BITS: &[Piece] = &[(0, 6, 0, 0)];

impl RelocationType {
    /// Looks up a relocation's `r_type`. A hint for the linker, which changes no field, is `None`.
    pub fn of(arch: &Arch, number: u32) -> Option<Self> {
        let (bytes, action, pieces) = match (arch.id, number) {
            (_, 0)
            | (ArchId::Riscv64 | ArchId::Riscv32, R_RISCV_ALIGN | R_RISCV_RELAX)
            | (ArchId::Loongarch64, R_LARCH_ALIGN | R_LARCH_RELAX) => return None,
            (ArchId::Riscv64 | ArchId::Riscv32, _) => riscv(number),
            (ArchId::Loongarch64, _) => loongarch(number),
            (ArchId::X86_64, _) => x86_64(number),
            (ArchId::I386, _) => i386(number),
            (ArchId::Aarch64, _) => aarch64(number),
            (ArchId::CortexM | ArchId::Arm, _) => arm(number),
        };
        let opcode_bytes = match (arch.id, number) {
            (ArchId::X86_64, R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX) => 3,
            (ArchId::I386, R_386_GOT32X) => 2,
            _ => 0,
        };
        Some(Self { bytes, opcode_bytes, action, pieces })
    }

    /// Fills in the relocation's field in `section`, given the address of its `symbol`. Returns
    /// `None` if the field is out of range.
    pub fn apply(self, section: &mut NewSection, relocation: &Reloc, symbol: u64) -> Option<()> {
        let rest = section.bytes.to_mut().get_mut(relocation.r_offset as usize..)?;
        let is_leb = self.bytes == 0;
        let length = if is_leb { rest.iter().position(|&it| it < 0x80)? + 1 } else { self.bytes };
        let field = rest.get_mut(..length).filter(|field| field.len() <= 10)?;
        let (bits, more) = if is_leb { (7, 0x80) } else { (8, 0) };
        let word = field.iter().rfold(0_u64, |word, &byte| word << bits | u64::from(byte & !more));
        let whole = [(0, (bits * length as u32).min(64), 0, 0)];
        let pieces = if self.pieces.is_empty() { &whole } else { self.pieces };
        let mask = |width: u32| u64::MAX >> (64 - width);
        let unused = 64 - pieces.iter().map(|&(from, width, ..)| from + width).max()?;
        let extract = |&(from, width, to, _): &Piece| (word >> to & mask(width)) << from;
        let old = pieces.iter().fold(0, |old, piece| old | extract(piece));
        // A `REL` relocation has no explicit addend, so the old content of the field is used.
        let addend = relocation.r_addend.unwrap_or((old << unused).cast_signed() >> unused);
        let target = symbol.wrapping_add_signed(addend);
        let value = match self.action {
            Absolute => target,
            Relative => target.wrapping_sub(section.address.wrapping_add(relocation.r_offset)),
            Add => old.wrapping_add(target),
            Subtract => old.wrapping_sub(target),
            Leave => return Some(()),
        };
        let word = pieces.iter().fold(word, |word, &(from, width, to, bias)| {
            word & !(mask(width) << to) | (value.wrapping_add(bias) >> from & mask(width)) << to
        });
        for (index, byte) in field.iter_mut().enumerate() {
            *byte = *byte & more | (word >> (bits * index as u32)) as u8 & !more;
        }
        Some(())
    }
}

/// A relocation type's `bytes`, `action` and `pieces`.
type Row = (usize, Action, &'static [Piece]);
const OTHER: Row = (4, Leave, &[]);

fn x86_64(number: u32) -> Row {
    match number {
        R_X86_64_64 => (8, Absolute, &[]),
        R_X86_64_PC32 | R_X86_64_PLT32 => (4, Relative, &[]),
        R_X86_64_32 | R_X86_64_32S => (4, Absolute, &[]),
        R_X86_64_PC64 => (8, Relative, &[]),
        _ => OTHER,
    }
}

fn i386(number: u32) -> Row {
    match number {
        R_386_32 => (4, Absolute, &[]),
        R_386_PC32 | R_386_PLT32 => (4, Relative, &[]),
        _ => OTHER,
    }
}

fn aarch64(number: u32) -> Row {
    const R_AARCH64_PLT32: u32 = 314;
    match number {
        R_AARCH64_ABS64..=R_AARCH64_ABS16 => (8 >> (number - R_AARCH64_ABS64), Absolute, &[]),
        R_AARCH64_PREL64..=R_AARCH64_PREL16 => (8 >> (number - R_AARCH64_PREL64), Relative, &[]),
        R_AARCH64_TSTBR14 => (4, Relative, &[(2, 14, 5, 0)]),
        R_AARCH64_CONDBR19 => (4, Relative, &[(2, 19, 5, 0)]),
        R_AARCH64_JUMP26 | R_AARCH64_CALL26 => (4, Relative, &[(2, 26, 0, 0)]),
        R_AARCH64_PLT32 => (4, Relative, &[]),
        _ => OTHER,
    }
}

#[rustfmt::skip]
fn riscv(number: u32) -> Row {
    match number {
        R_RISCV_32 => (4, Absolute, &[]),
        R_RISCV_64 => (8, Absolute, &[]),
        R_RISCV_BRANCH => (4, Relative, &[(1, 4, 8, 0), (5, 6, 25, 0), (11, 1, 7, 0), (12, 1, 31, 0)]),
        R_RISCV_JAL => (4, Relative, &[(1, 10, 21, 0), (11, 1, 20, 0), (12, 8, 12, 0), (20, 1, 31, 0)]),
        R_RISCV_CALL | R_RISCV_CALL_PLT => (8, Relative, &[(12, 20, 12, 0x800), (0, 12, 52, 0)]),
        R_RISCV_ADD8..=R_RISCV_ADD64 => (1 << (number - R_RISCV_ADD8), Add, &[]),
        R_RISCV_SUB8..=R_RISCV_SUB64 => (1 << (number - R_RISCV_SUB8), Subtract, &[]),
        R_RISCV_RVC_BRANCH => (2, Relative, &[(1, 2, 3, 0), (3, 2, 10, 0), (5, 1, 2, 0), (6, 2, 5, 0), (8, 1, 12, 0)]),
        R_RISCV_RVC_JUMP => (2, Relative, &[
            (1, 3, 3, 0), (4, 1, 11, 0), (5, 1, 2, 0), (6, 1, 7, 0),
            (7, 1, 6, 0), (8, 2, 9, 0), (10, 1, 8, 0), (11, 1, 12, 0),
        ]),
        R_RISCV_SUB6 => (1, Subtract, SIX_BITS),
        R_RISCV_SET6 => (1, Absolute, SIX_BITS),
        R_RISCV_SET8..=R_RISCV_SET32 => (1 << (number - R_RISCV_SET8), Absolute, &[]),
        R_RISCV_32_PCREL | R_RISCV_PLT32 => (4, Relative, &[]),
        R_RISCV_SET_ULEB128 => (0, Absolute, &[]),
        R_RISCV_SUB_ULEB128 => (0, Subtract, &[]),
        _ => OTHER,
    }
}

fn loongarch(number: u32) -> Row {
    let length = |first: u32| [1, 2, 3, 4, 8][(number - first) as usize];
    match number {
        R_LARCH_32 => (4, Absolute, &[]),
        R_LARCH_64 => (8, Absolute, &[]),
        R_LARCH_ADD8..=R_LARCH_ADD64 => (length(R_LARCH_ADD8), Add, &[]),
        R_LARCH_SUB8..=R_LARCH_SUB64 => (length(R_LARCH_SUB8), Subtract, &[]),
        R_LARCH_B16 => (4, Relative, &[(2, 16, 10, 0)]),
        R_LARCH_B21 => (4, Relative, &[(2, 16, 10, 0), (18, 5, 0, 0)]),
        R_LARCH_B26 => (4, Relative, &[(2, 16, 10, 0), (18, 10, 0, 0)]),
        R_LARCH_32_PCREL => (4, Relative, &[]),
        R_LARCH_ADD6 => (1, Add, SIX_BITS),
        R_LARCH_SUB6 => (1, Subtract, SIX_BITS),
        R_LARCH_ADD_ULEB128 => (0, Add, &[]),
        R_LARCH_SUB_ULEB128 => (0, Subtract, &[]),
        R_LARCH_64_PCREL => (8, Relative, &[]),
        R_LARCH_CALL36 => (8, Relative, &[(18, 20, 5, 1 << 17), (2, 16, 42, 0)]),
        _ => OTHER,
    }
}

/// The rows for 32-bit Arm. Thumb's long branches are encoded correctly only up to 4 MB, and its
/// conditional branch up to 256 kB.
fn arm(number: u32) -> Row {
    const JUMP19: &[Piece] =
        &[(1, 11, 16, 0), (12, 6, 0, 0), (18, 1, 29, 0), (19, 1, 27, 0), (20, 1, 10, 0)];
    match number {
        R_ARM_ABS32 | R_ARM_TARGET1 => (4, Absolute, &[]),
        R_ARM_REL32 => (4, Relative, &[]),
        R_ARM_PC24 | R_ARM_PLT32 | R_ARM_CALL | R_ARM_JUMP24 => (4, Relative, &[(2, 24, 0, 0)]),
        R_ARM_PREL31 => (4, Relative, &[(0, 31, 0, 0)]),
        R_ARM_THM_PC22 | R_ARM_THM_JUMP24 => (4, Relative, &[(1, 11, 16, 0), (12, 11, 0, 0)]),
        R_ARM_THM_JUMP19 => (4, Relative, JUMP19),
        R_ARM_THM_PC11 => (2, Relative, &[(1, 11, 0, 0)]),
        R_ARM_THM_PC9 => (2, Relative, &[(1, 8, 0, 0)]),
        _ => OTHER,
    }
}
