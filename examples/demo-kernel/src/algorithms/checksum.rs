//! Two checksums behind one trait.

pub trait Checksum: Sized {
    const INITIAL: Self;

    fn add_byte(&mut self, byte: u8);

    fn finish(self) -> u32;

    fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.add_byte(byte);
        }
    }
}

#[inline(never)]
pub fn digest<C: Checksum>(bytes: &[u8]) -> u32 {
    let mut checksum = C::INITIAL;
    checksum.add(bytes);
    checksum.finish()
}

pub struct Crc32(u32);

static CRC_TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < table.len() {
        let (mut remainder, mut bit) = (byte as u32, 0);
        while bit < 8 {
            remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb8_8320);
            bit += 1;
        }
        table[byte] = remainder;
        byte += 1;
    }
    table
};

impl Checksum for Crc32 {
    const INITIAL: Crc32 = Crc32(!0);

    fn add_byte(&mut self, byte: u8) {
        self.0 = CRC_TABLE[usize::from(self.0 as u8 ^ byte)] ^ (self.0 >> 8);
    }

    fn finish(self) -> u32 {
        !self.0
    }
}

pub struct Adler32 {
    sum: u32,
    sum_of_sums: u32,
}

impl Checksum for Adler32 {
    const INITIAL: Adler32 = Adler32 { sum: 1, sum_of_sums: 0 };

    fn add_byte(&mut self, byte: u8) {
        const MODULUS: u32 = 65_521;
        self.sum = (self.sum + u32::from(byte)) % MODULUS;
        self.sum_of_sums = (self.sum_of_sums + self.sum) % MODULUS;
    }

    fn finish(self) -> u32 {
        (self.sum_of_sums << 16) | self.sum
    }
}
