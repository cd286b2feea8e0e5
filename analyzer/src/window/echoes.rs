//! Tells the echo of typed commands from what the guest has to say.

use qperf_format::console::Repaint;

use super::spec::WindowSpec;

#[derive(Clone, Default)]
pub struct Echoes {
    /// How many typed lines were entered before the latest byte.
    entered: usize,
    repaint: Repaint,
}

impl Echoes {
    /// Takes a visible byte, after which the console is `length` bytes long.
    pub fn cover(&mut self, spec: &WindowSpec, byte: u8, length: u64) -> bool {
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
        self.repaint.covers(byte, length)
    }
}
