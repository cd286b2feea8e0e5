//! Everything that the plugin knows of the guest throughout a run. All threads share one [`Guest`].

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;

use qperf_format::arch::Arch;

use super::devices::DeviceGuard;
use super::locate::Locator;
use super::old_qemu::{HiddenMemory, HiddenRegisters};
use super::paging::PhysicalMemory;
use super::tasks::TaskReader;
use super::traps::TrapFrames;
use super::vcpus::Vcpus;
use super::vectors::VectorFinder;
use crate::qemu::{Ram, Vcpu};

/// The guest's RAM. The harness is asked where that is only when it is first needed.
pub type LazyRam = LazyLock<Option<Ram>, Box<dyn FnOnce() -> Option<Ram> + Send>>;

/// Finds a kernel's variable in QEMU's process, by its physical address.
pub type VariableFinder = Box<dyn Fn(u64) -> Option<&'static AtomicU32> + Send + Sync>;

pub struct Guest {
    pub arch: &'static Arch,
    pub vcpus: Vcpus,
    pub locator: Locator,
    pub tasks: Option<TaskReader>,
    pub vectors: VectorFinder,
    pub traps: TrapFrames,
    pub memory: PhysicalMemory,
    pub ram: &'static LazyRam,
    pub variable: VariableFinder,
    /// `None` under a QEMU that the user started. There is no harness to ask, so all reads pass.
    pub devices: Option<DeviceGuard>,
    /// Each of these is set if the plugin API lacks it, and there is a harness to help.
    pub hidden_registers: Option<HiddenRegisters>,
    pub hidden_memory: Option<HiddenMemory>,
    /// Whether only a block's last instruction can reach a device.
    pub devices_end_blocks: bool,
}

impl Guest {
    /// Whether registers and memory can be read at every trap and switch of tasks, and not only for
    /// a sample.
    pub fn is_quick_to_read(&self) -> bool {
        (Vcpu::can_read() || self.hidden_memory.is_some())
            && self.hidden_registers.as_ref().is_none_or(HiddenRegisters::are_at_hand)
    }
}
