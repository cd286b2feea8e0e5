//! Extracts bit fields from an instruction.

use qperf_format::rule::Register;

/// An instruction's bits.
#[derive(Clone, Copy)]
pub struct Bits(pub u32);

impl Bits {
    pub fn word(code: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*code.first_chunk()?)))
    }

    pub fn half(code: &[u8]) -> Option<Self> {
        Some(Self(u16::from_le_bytes(*code.first_chunk()?).into()))
    }

    pub fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// Bits `high` down to `low`, as manuals write them.
    pub fn field(self, high: u32, low: u32) -> u32 {
        self.0 << (31 - high) >> (31 - high + low)
    }

    pub fn bit(self, position: u32) -> bool {
        self.field(position, position) == 1
    }

    pub fn register(self, high: u32, low: u32) -> Register {
        self.field(high, low) as Register
    }

    /// Joins fields into one number. The first field is the most significant.
    pub fn unsigned(self, fields: &[(u32, u32)]) -> i32 {
        let append = |all: u32, &(high, low): &_| all << (high - low + 1) | self.field(high, low);
        fields.iter().fold(0, append) as i32
    }

    /// Like `unsigned`, with the top bit as the sign.
    pub fn signed(self, fields: &[(u32, u32)]) -> i32 {
        let unused = 32 - fields.iter().map(|(high, low)| high - low + 1).sum::<u32>();
        self.unsigned(fields) << unused >> unused
    }
}

pub fn relative(address: u64, distance: impl Into<i64>) -> u64 {
    address.wrapping_add_signed(distance.into())
}
