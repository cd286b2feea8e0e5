//! Writes and reads the integers, strings and lists of which qperf's binary files and messages are
//! made. An integer is LEB128, after zigzag encoding if it is signed.

use std::fmt;

/// The bytes do not decode as what they should hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("malformed data")
    }
}

impl std::error::Error for Malformed {}

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn unsigned(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn signed(&mut self, value: impl Into<i64>) {
        let value = value.into();
        self.unsigned(((value << 1) ^ (value >> 63)) as u64);
    }

    /// Writes the difference between `value` and `previous`, and then sets `previous` to `value`.
    pub fn delta(&mut self, previous: &mut u64, value: u64) {
        self.signed(value.wrapping_sub(*previous) as i64);
        *previous = value;
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.unsigned(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    /// Writes fields with a length prefix, so that a later release can append more fields.
    pub fn extensible(&mut self, fields: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        fields(&mut inner);
        self.bytes(inner.0);
    }

    pub fn list<T>(&mut self, items: &[T], mut each: impl FnMut(&mut Self, &T)) {
        self.unsigned(items.len() as u64);
        for item in items {
            each(self, item);
        }
    }
}

pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn unsigned<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first().ok_or(Malformed)?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| Malformed);
            }
        }
        Err(Malformed)
    }

    pub fn signed<T: TryFrom<i64>>(&mut self) -> Result<T, Malformed> {
        let folded: u64 = self.unsigned()?;
        T::try_from((folded >> 1) as i64 ^ -((folded & 1) as i64)).map_err(|_| Malformed)
    }

    pub fn delta(&mut self, previous: &mut u64) -> Result<u64, Malformed> {
        *previous = previous.wrapping_add_signed(self.signed()?);
        Ok(*previous)
    }

    pub fn flag(&mut self) -> Result<bool, Malformed> {
        self.one_of(&[false, true])
    }

    /// Reads an index into `choices`.
    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> Result<T, Malformed> {
        choices.get(self.unsigned::<usize>()?).copied().ok_or(Malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.unsigned()?;
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(bytes)
    }

    /// Reads what `Encoder::extensible` wrote. Fields that the caller leaves unread are skipped.
    pub fn extensible(&mut self) -> Result<Self, Malformed> {
        self.bytes().map(Decoder)
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        String::from_utf8(self.bytes()?.to_vec()).map_err(|_| Malformed)
    }

    pub fn list<T>(
        &mut self,
        mut each: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        let length: usize = self.unsigned()?;
        // Every item takes at least a byte. This check keeps a damaged length from allocating much.
        if length > self.0.len() {
            return Err(Malformed);
        }
        let mut items = Vec::with_capacity(length);
        for _ in 0..length {
            items.push(each(self)?);
        }
        Ok(items)
    }

    /// Reads a list at the end of a record. If an older release left it out, it is empty.
    pub fn trailing_list<T>(
        &mut self,
        each: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        if self.0.is_empty() { Ok(Vec::new()) } else { self.list(each) }
    }
}
