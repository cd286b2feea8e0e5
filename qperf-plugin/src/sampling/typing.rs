//! The harness's progress in typing commands into the guest's shell. It arrives as a
//! [`WindowSpec`], which says what starts and stops the workload and which console text is the
//! shell's echo. The thread that takes the harness's commands writes this, and the vCPUs read it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};

use qperf_format::window::WindowSpec;

use crate::sync::lock;

const UNDER_WAY: u8 = 1;
const ENTERED: u8 = 2;

#[derive(Default)]
pub struct Typing {
    /// Callbacks in hot code ask for the stage, so it can be read without a lock.
    stage: AtomicU8,
    /// How many of the workload's commands have been entered.
    entered: AtomicU64,
    new_spec: Mutex<Option<WindowSpec>>,
}

impl Typing {
    pub fn update(&self, spec: WindowSpec) {
        let stage = match &spec.typing {
            Some(typing) if typing.entered_at().is_some() => ENTERED,
            Some(typing) if typing.echo.is_some() => UNDER_WAY,
            _ => 0,
        };
        let entered = spec.workloads.iter().filter(|it| it.entered().is_some()).count();
        *lock(&self.new_spec) = Some(spec);
        self.entered.store(entered.max(usize::from(stage == ENTERED)) as u64, SeqCst);
        self.stage.store(stage, SeqCst);
    }

    /// The harness's latest [`WindowSpec`], if one has come since the last call.
    pub fn take_new_spec(&self) -> Option<WindowSpec> {
        lock(&self.new_spec).take()
    }

    /// Whether the harness is typing the workload's command, or the `--setup` commands before it.
    pub fn is_under_way(&self) -> bool {
        self.stage.load(SeqCst) == UNDER_WAY
    }

    pub fn commands_entered(&self) -> u64 {
        self.entered.load(SeqCst)
    }

    /// Whether the harness has pressed Enter after the workload's first command.
    pub fn is_entered(&self) -> bool {
        self.stage.load(SeqCst) == ENTERED
    }
}
