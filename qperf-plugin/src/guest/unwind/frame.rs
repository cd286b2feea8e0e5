//! The registers of one frame, as far as a walk has recovered them.

use qperf_format::address::{ReturnAddress, RunningAddress};
use qperf_format::arch::Arch;

use crate::guest::machine::Machine;

#[derive(Clone, Copy)]
pub struct Frame {
    /// The address at which the frame will resume.
    pub pc: u64,
    /// Whether the frame made a call, so that `pc` is a return address. If not, a trap or the
    /// plugin's own callback interrupted it before the instruction at `pc`.
    pub is_calling: bool,
    pub sp: u64,
    /// When this is false, `sp` is only a lower bound.
    pub sp_is_exact: bool,
    pub fp: Option<u64>,
    pub link: Option<u64>,
    /// The register that [`Arch::extra_register`] names.
    pub extra: Option<u64>,
    /// Whether the vCPU's other registers are the frame's own.
    pub has_registers: bool,
    /// Whether the frame called a helper such as `__riscv_save_0`, perhaps before saving anything.
    pub calls_helper: bool,
}

impl Frame {
    /// The frame that the vCPU is running.
    pub fn live(arch: &Arch, pc: RunningAddress, machine: &impl Machine) -> Option<Self> {
        let read = |register| machine.general(arch, register);
        let (sp, fp, link) = (read(arch.sp)?, read(arch.fp), arch.link.and_then(read));
        let extra = arch.other_fp.and_then(read);
        Some(Self { extra, has_registers: true, ..Self::interrupted(pc.0, sp, fp, link) })
    }

    /// A frame that made a call, which overwrote its link register.
    pub fn calling(pc: u64, sp: u64, sp_is_exact: bool, fp: Option<u64>) -> Self {
        Self { is_calling: true, sp_is_exact, ..Self::interrupted(pc, sp, fp, None) }
    }

    pub fn interrupted(pc: u64, sp: u64, fp: Option<u64>, link: Option<u64>) -> Self {
        let (is_calling, extra, has_registers, calls_helper) = Default::default();
        Self { pc, is_calling, sp, sp_is_exact: true, fp, link, extra, has_registers, calls_helper }
    }

    /// The instruction that the frame is charged to. For a caller, that is its call.
    pub fn instruction(&self) -> RunningAddress {
        if self.is_calling { ReturnAddress(self.pc).call() } else { RunningAddress(self.pc) }
    }
}
