//! Tells a shell's echo of typed commands from the guest's own output, so that a start or stop
//! marker inside a command is not mistaken for output.

use std::ops::Range;

use super::spec::WindowSpec;
use crate::console::Repaint;

#[derive(Clone, Default)]
pub struct Echoes {
    /// How many typed commands have been echoed in full, up to their Enter.
    entered: usize,
    /// Some shells redraw the command line after Enter, which counts as echo too.
    repaint: Repaint,
}

impl Echoes {
    /// Says whether `byte` is echo. `length` is the console's length with this byte. The bytes of
    /// escape sequences must not be passed.
    pub fn is_echo(&mut self, spec: &WindowSpec, byte: u8, length: u64) -> bool {
        while let Some((bytes, repaint_starts)) = echo_at(spec, self.entered) {
            if length <= bytes.start {
                break;
            } else if length <= bytes.end {
                return true;
            }
            self.entered += 1;
            self.repaint = Repaint::after_enter(bytes.end, repaint_starts.as_deref());
        }
        self.repaint.includes(byte, length)
    }
}

/// The bytes of the echo with this index, and the characters with which its repaint may begin.
fn echo_at(spec: &WindowSpec, index: usize) -> Option<(&Range<u64>, &Option<String>)> {
    let echo = match index.checked_sub(spec.setup_echoes.len()) {
        None => &spec.setup_echoes[index],
        Some(0) => {
            return spec
                .typing
                .as_ref()
                .and_then(|it| Some((it.echo.as_ref()?, &it.repaint_starts)));
        }
        Some(later) => spec.workloads.get(later)?.echo.as_ref()?,
    };
    Some((&echo.bytes, &echo.repaint_starts))
}
