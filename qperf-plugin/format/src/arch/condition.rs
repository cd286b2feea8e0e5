//! The condition under which an instruction of 32-bit Arm runs.

/// A condition code as the instruction set numbers it: 0 is `eq`, 1 is `ne`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    /// Whether the condition is true of the NZCV flags, which are bits 31 to 28 of `status`.
    pub fn holds(self, status: u64) -> bool {
        let [negative, zero, carry, overflow] = [31, 30, 29, 28].map(|bit| status >> bit & 1 == 1);
        let test = match self.0 >> 1 {
            0 => zero,
            1 => carry,
            2 => negative,
            3 => overflow,
            4 => carry && !zero,
            5 => negative == overflow,
            6 => negative == overflow && !zero,
            _ => return true,
        };
        test != (self.0 & 1 == 1)
    }
}
