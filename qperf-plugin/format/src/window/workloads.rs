//! Finds where each of several typed commands starts. The rules are those for a single command: at the
//! newline with which the shell accepts it, and at Enter if the shell prints none.

use super::spec::WindowSpec;
use crate::recording::SplitPoint;

/// A place in the run, with the console's length there.
pub type Position = (SplitPoint, u64);

#[derive(Clone, Default)]
pub struct WorkloadStarts {
    pub starts: Vec<Position>,
    /// The mark of each command's Enter.
    enters: Vec<Position>,
}

impl WorkloadStarts {
    /// Takes a visible byte that is no echo, and says whether a command starts after it.
    pub fn add_byte(&mut self, spec: &WindowSpec, byte: u8, length: u64) -> bool {
        let index = self.starts.len();
        let echo = spec.workloads.get(index).and_then(|it| it.entered());
        if echo.is_none_or(|echo| length <= echo.bytes.end) {
            return false;
        }
        let enter = self.enters.get(index).copied().filter(|_| byte != b'\n');
        self.starts.push(enter.unwrap_or((SplitPoint::Console(length), length)));
        enter.is_none()
    }

    pub fn add_enter(&mut self, spec: &WindowSpec, mark: Position) {
        let index = self.enters.len();
        let echo = spec.workloads.get(index).and_then(|it| it.entered());
        if index == self.starts.len() && echo.is_some_and(|it| it.repaint_starts.is_none()) {
            self.starts.push(mark);
        }
        self.enters.push(mark);
    }
}
