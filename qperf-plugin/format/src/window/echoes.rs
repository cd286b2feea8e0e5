//! Tells a shell's echo of typed commands from the guest's own output, so that a start or stop
//! marker inside a command is not mistaken for output.

use super::spec::WindowSpec;
use crate::console::Repaint;

#[derive(Clone, Default)]
pub struct Echoes {
    /// How many typed commands were entered before the latest byte.
    entered: usize,
    repaint: Repaint,
}

impl Echoes {
    /// Takes a visible byte, after which the console is `length` bytes long, and says whether the byte
    /// is echo.
    pub fn is_echo(&mut self, spec: &WindowSpec, byte: u8, length: u64) -> bool {
        let setups = spec.setup_echoes.iter().map(|echo| (&echo.bytes, &echo.repaint_starts));
        let workload =
            spec.typing.iter().filter_map(|it| Some((it.echo.as_ref()?, &it.repaint_starts)));
        for (bytes, repaint_starts) in setups.chain(workload).skip(self.entered) {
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
