//! Everything that the plugin knows of the guest throughout a run. All threads share one [`Guest`].

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;

use qperf_format::arch::Arch;

use super::devices::DeviceGuard;
use super::locate::Locator;
use super::paging::PhysicalMemory;
use super::tasks::TaskReader;
use super::traps::TrapFrames;
use super::vcpus::Vcpus;
use super::vectors::VectorFinder;
use crate::qemu::Ram;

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
}
