//! Reads registers on a QEMU whose plugin API has none. They come from the CPU object for as long as
//! that agrees with QEMU's monitor. If it cannot be found, or differs from the start, they come from
//! the monitor itself.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use qperf_format::arch::{Arch, ArchId};

use super::arm_layout;
use super::layout::Layout;
use super::listing::Listing;
use crate::link::Questions;
use crate::qemu::{CurrentCpu, ProcessMemory, Tables, Vcpu};

/// The monitor shows some registers with 32 bits only, and computes the highest bit of `mstatus`.
const COMPARED_BITS: u64 = (1 << 31) - 1;

pub struct HiddenRegisters {
    arch: &'static Arch,
    harness: &'static Questions,
    object: OnceLock<(CurrentCpu, Layout)>,
    samples: AtomicU64,
}

impl HiddenRegisters {
    pub fn new(arch: &'static Arch, harness: &'static Questions) -> Self {
        Self { arch, harness, object: OnceLock::new(), samples: 0.into() }
    }

    /// Looks for the CPU object, on a vCPU's thread. An error says why the monitor must be used.
    pub fn locate(&self, vcpu: &Vcpu) -> Result<(), String> {
        let memory = ProcessMemory::open().ok_or("this host has no /proc/self/mem")?;
        let layout = Tables::find(&memory).and_then(|tables| layout(self.arch, &tables));
        let layout = layout.ok_or("it does not describe them as QEMU 7.2 to 8.2 do")?;
        let current = CurrentCpu::find(&memory, vcpu).ok_or("its running vCPU was not found")?;
        let object = (current, layout);
        self.compare(&object, vcpu, &Listing::of_all(self.harness))?;
        self.object.get_or_init(|| object);
        Ok(())
    }

    /// Whether registers can be read as often as counted stacks and timed calls need them.
    pub fn are_at_hand(&self) -> bool {
        self.object.get().is_some()
    }

    /// Reads a register from the CPU object.
    #[inline]
    pub fn read(&self, vcpu: &Vcpu, name: &str) -> Option<u64> {
        let (current, layout) = self.object.get()?;
        layout.0.get(name)?(current.object(vcpu)?)
    }

    /// Asks the monitor for the registers of a vCPU that is running translated code.
    pub fn ask(&self, vcpu: &Vcpu) -> Option<Listing> {
        Listing::of_all(self.harness).into_iter().nth(vcpu.index())
    }

    /// Called for each sample. Most registers are zero at first, so the comparison with the monitor
    /// is repeated whenever the number of samples has doubled.
    pub fn check(&self, vcpu: &Vcpu) -> Result<(), String> {
        let is_due = (self.samples.fetch_add(1, Relaxed) + 1).is_power_of_two();
        let Some(object) = self.object.get().filter(|_| is_due) else { return Ok(()) };
        // The monitor no longer answers once QEMU is shutting down.
        let listings = Listing::of_all(self.harness);
        if listings.is_empty() { Ok(()) } else { self.compare(object, vcpu, &listings) }
    }

    /// Tests that some vCPU's listing agrees with the object, since a vCPU that translates has no index.
    fn compare(
        &self,
        (current, layout): &(CurrentCpu, Layout),
        vcpu: &Vcpu,
        listings: &[Listing],
    ) -> Result<(), String> {
        let object = current.object(vcpu).ok_or("no vCPU is running")?;
        let mut complaint = "its monitor shows no registers".to_owned();
        for listing in listings {
            let listed = layout.0.iter().filter_map(|(name, read)| {
                Some((name, read(object), listing.register(self.arch, name)?))
            });
            let listed = Vec::from_iter(listed);
            let differing = listed.iter().filter(|(_, value, shown)| {
                value.is_none_or(|value| (value ^ shown) & COMPARED_BITS != 0)
            });
            match differing.map(|it| it.0).min() {
                Some(name) => complaint = format!("its monitor shows another value of {name}"),
                None if !listed.is_empty() => return Ok(()),
                None => {}
            }
        }
        Err(complaint)
    }
}

/// Gives `None` if QEMU's tables lack a register that the plugin reads.
fn layout(arch: &Arch, tables: &Tables) -> Option<Layout> {
    match arch.id {
        ArchId::Riscv32 | ArchId::Riscv64 => Layout::of_riscv(arch, tables),
        ArchId::I386 | ArchId::X86_64 => Layout::of_x86(arch, tables),
        ArchId::Loongarch64 => Layout::of_loongarch(arch, tables),
        ArchId::Aarch64 => arm_layout::of_aarch64(arch, tables),
        ArchId::Arm => arm_layout::of_arm(arch, tables),
        ArchId::CortexM => arm_layout::of_cortex_m(arch, tables),
    }
}
