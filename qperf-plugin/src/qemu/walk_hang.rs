//! Keeps clear of a fault in QEMU 8.1 to 9.1, which hangs an x86 guest for good. That happens when an
//! instruction has a callback on its accesses, QEMU runs it through a helper function, and it makes the
//! processor mark a page as accessed or dirty.
//!
//! So only instructions that need no helper are watched there. Those are all that drivers use on a device.

use std::sync::OnceLock;

use qperf_format::arch::Arch;

use super::vcpu::Vcpu;

pub struct WalkHang {
    pub arch: &'static Arch,
    /// Says whether a `rep` instruction that is about to run will make a round. These releases run the
    /// instruction anew for each round, so that serves where its accesses cannot be watched.
    pub has_rounds_left: Box<dyn Fn(&Vcpu) -> bool + Send + Sync>,
}

static WALK_HANG: OnceLock<WalkHang> = OnceLock::new();

impl WalkHang {
    /// Says that this QEMU has the fault. No block may have been translated yet.
    pub fn avoid(self) {
        WALK_HANG.get_or_init(|| self);
    }

    /// The workaround, if this QEMU needs one.
    pub(super) fn get() -> Option<&'static Self> {
        WALK_HANG.get()
    }

    pub(super) fn threatens(&self, instruction: &[u8]) -> bool {
        let extension = |operand: u8| operand >> 3 & 7;
        let needs_no_helper = match *self.arch.opcode(instruction) {
            // These are arithmetic, `test`, `inc` and `dec`. A `lock` prefix is not skipped.
            [first @ ..=0x3b, ..] if first & 7 < 4 => true,
            [0x80..=0x85, ..] => true,
            [0xf6 | 0xf7 | 0xfe | 0xff, operand, ..] => extension(operand) <= 1,
            // These are the moves, and the string operations that reach no port.
            [0x63 | 0x88..=0x8b | 0xa0..=0xaf | 0xc6 | 0xc7, ..] => true,
            [0x0f, 0xb6 | 0xb7 | 0xbe | 0xbf | 0xc3, ..] => true,
            // This is `lidt`.
            [0x0f, 0x01, operand @ ..0xc0, ..] => extension(operand) == 3,
            _ => false,
        };
        !needs_no_helper
    }
}
