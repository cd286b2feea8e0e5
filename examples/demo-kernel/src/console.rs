//! Lines of text on the serial port.

use core::fmt::{self, Write};

use crate::arch;

macro_rules! log {
    ($($format:tt)*) => {
        $crate::console::write_line(format_args!($($format)*))
    };
}
pub(crate) use log;

pub fn write_line(text: fmt::Arguments) {
    // The port never fails, and there would be nowhere to say so.
    let _ = arch::without_interrupts(|| writeln!(Serial, "demo: {text}"));
}

struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if byte == b'\n' {
                arch::write_console(b'\r');
            }
            arch::write_console(byte);
        }
        Ok(())
    }
}
