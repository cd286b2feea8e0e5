//! The relocations that matter for reading an object: those of calls, jumps and tables. Their
//! numbers and fields are from each architecture's ELF supplement.

use qperf_format::arch::{AARCH64, ARM, Arch, CORTEX_M, I386, LOONGARCH64, X86_64};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Absolute,
    Relative,
    Add,
    Subtract,
    /// The field is changed by a loader, but its value does not matter here.
    Leave,
}

/// Some bits of a value: where they start, how many they are, where they go, and what is added
/// first to make up for a lower piece that is signed.
type Piece = (u32, u32, u32, u64);

#[derive(Clone, Copy)]
pub struct Kind {
    /// The length of the field, or zero for a LEB128 number.
    pub bytes: usize,
    /// A linker may rewrite this many bytes before the field too.
    pub opcode_bytes: u64,
    pub action: Action,
    /// Without any, the value fills the field.
    pieces: &'static [Piece],
}

const SIX_BITS: &[Piece] = &[(0, 6, 0, 0)];

impl Kind {
    /// It is `None` for a mere hint.
    pub fn of(arch: &Arch, number: u32) -> Option<Self> {
        let (bytes, action, pieces) = match number {
            0 => return None,
            _ if *arch == X86_64 => x86(number),
            _ if *arch == AARCH64 => aarch64(number),
            _ if *arch == I386 => i386(number),
            _ if *arch == CORTEX_M || *arch == ARM => arm(number),
            100 | 102 if *arch == LOONGARCH64 => return None,
            _ if *arch == LOONGARCH64 => loongarch(number),
            43 | 51 => return None,
            _ => riscv(number),
        };
        let opcode_bytes = match number {
            41 | 42 if *arch == X86_64 => 3,
            43 if *arch == I386 => 2,
            _ => 0,
        };
        Some(Self { bytes, opcode_bytes, action, pieces })
    }

    /// Fills in the field that `rest` starts with, and which is at the address `place`.
    pub fn apply(
        self,
        rest: &mut [u8],
        symbol: u64,
        addend: Option<i64>,
        place: u64,
    ) -> Option<()> {
        let is_leb = self.bytes == 0;
        let length = if is_leb { rest.iter().position(|&it| it < 0x80)? + 1 } else { self.bytes };
        let field = rest.get_mut(..length).filter(|field| field.len() <= 10)?;
        let (bits, more) = if is_leb { (7, 0x80) } else { (8, 0) };
        let word = field.iter().rfold(0_u64, |word, &byte| word << bits | u64::from(byte & !more));
        let whole = [(0, (bits * length as u32).min(64), 0, 0)];
        let pieces = if self.pieces.is_empty() { &whole } else { self.pieces };
        let mask = |width: u32| u64::MAX >> (64 - width);
        let unused = 64 - pieces.iter().map(|&(from, width, ..)| from + width).max()?;
        let held: u64 = pieces
            .iter()
            .map(|&(from, width, to, _)| (word >> to & mask(width)) << from)
            .fold(0, |all, it| all | it);
        let target =
            symbol.wrapping_add_signed(addend.unwrap_or((held << unused).cast_signed() >> unused));
        let value = match self.action {
            Action::Absolute => target,
            Action::Relative => target.wrapping_sub(place),
            Action::Add => held.wrapping_add(target),
            Action::Subtract => held.wrapping_sub(target),
            Action::Leave => return Some(()),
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

type Row = (usize, Action, &'static [Piece]);
const OTHER: Row = (4, Action::Leave, &[]);

fn x86(number: u32) -> Row {
    match number {
        1 => (8, Action::Absolute, &[]),
        2 | 4 => (4, Action::Relative, &[]),
        10 | 11 => (4, Action::Absolute, &[]),
        24 => (8, Action::Relative, &[]),
        _ => OTHER,
    }
}

fn i386(number: u32) -> Row {
    match number {
        1 => (4, Action::Absolute, &[]),
        2 | 4 => (4, Action::Relative, &[]),
        _ => OTHER,
    }
}

fn aarch64(number: u32) -> Row {
    match number {
        257..=259 => (8 >> (number - 257), Action::Absolute, &[]),
        260..=262 => (8 >> (number - 260), Action::Relative, &[]),
        279 => (4, Action::Relative, &[(2, 14, 5, 0)]),
        280 => (4, Action::Relative, &[(2, 19, 5, 0)]),
        282 | 283 => (4, Action::Relative, &[(2, 26, 0, 0)]),
        314 => (4, Action::Relative, &[]),
        _ => OTHER,
    }
}

#[rustfmt::skip]
fn riscv(number: u32) -> Row {
    match number {
        1 | 2 => (4 * number as usize, Action::Absolute, &[]),
        16 => (4, Action::Relative, &[(1, 4, 8, 0), (5, 6, 25, 0), (11, 1, 7, 0), (12, 1, 31, 0)]),
        17 => (4, Action::Relative, &[(1, 10, 21, 0), (11, 1, 20, 0), (12, 8, 12, 0), (20, 1, 31, 0)]),
        18 | 19 => (8, Action::Relative, &[(12, 20, 12, 0x800), (0, 12, 52, 0)]),
        33..=36 => (1 << (number - 33), Action::Add, &[]),
        37..=40 => (1 << (number - 37), Action::Subtract, &[]),
        44 => (2, Action::Relative, &[(1, 2, 3, 0), (3, 2, 10, 0), (5, 1, 2, 0), (6, 2, 5, 0), (8, 1, 12, 0)]),
        45 => (2, Action::Relative, &[
            (1, 3, 3, 0), (4, 1, 11, 0), (5, 1, 2, 0), (6, 1, 7, 0),
            (7, 1, 6, 0), (8, 2, 9, 0), (10, 1, 8, 0), (11, 1, 12, 0),
        ]),
        52 => (1, Action::Subtract, SIX_BITS),
        53 => (1, Action::Absolute, SIX_BITS),
        54..=56 => (1 << (number - 54), Action::Absolute, &[]),
        57 | 59 => (4, Action::Relative, &[]),
        60 => (0, Action::Absolute, &[]),
        61 => (0, Action::Subtract, &[]),
        _ => OTHER,
    }
}

fn loongarch(number: u32) -> Row {
    const LENGTHS: [usize; 5] = [1, 2, 3, 4, 8];
    match number {
        1 | 2 => (4 * number as usize, Action::Absolute, &[]),
        47..=51 => (LENGTHS[number as usize - 47], Action::Add, &[]),
        52..=56 => (LENGTHS[number as usize - 52], Action::Subtract, &[]),
        64 => (4, Action::Relative, &[(2, 16, 10, 0)]),
        65 => (4, Action::Relative, &[(2, 16, 10, 0), (18, 5, 0, 0)]),
        66 => (4, Action::Relative, &[(2, 16, 10, 0), (18, 10, 0, 0)]),
        99 => (4, Action::Relative, &[]),
        105 => (1, Action::Add, SIX_BITS),
        106 => (1, Action::Subtract, SIX_BITS),
        107 => (0, Action::Add, &[]),
        108 => (0, Action::Subtract, &[]),
        109 => (8, Action::Relative, &[]),
        110 => (8, Action::Relative, &[(18, 20, 5, 1 << 17), (2, 16, 42, 0)]),
        _ => OTHER,
    }
}

/// Thumb's long branches are right within 4 MB, and its conditional one within 256 kB.
fn arm(number: u32) -> Row {
    match number {
        2 | 38 => (4, Action::Absolute, &[]),
        3 => (4, Action::Relative, &[]),
        1 | 27..=29 => (4, Action::Relative, &[(2, 24, 0, 0)]),
        42 => (4, Action::Relative, &[(0, 31, 0, 0)]),
        10 | 30 => (4, Action::Relative, &[(1, 11, 16, 0), (12, 11, 0, 0)]),
        51 => (
            4,
            Action::Relative,
            &[(1, 11, 16, 0), (12, 6, 0, 0), (18, 1, 29, 0), (19, 1, 27, 0), (20, 1, 10, 0)],
        ),
        102 => (2, Action::Relative, &[(1, 11, 0, 0)]),
        103 => (2, Action::Relative, &[(1, 8, 0, 0)]),
        _ => OTHER,
    }
}
