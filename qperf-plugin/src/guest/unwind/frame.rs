//! The registers of one frame, as far as a walk has recovered them.

use qperf_format::address::{ReturnAddress, RunningAddress};
use qperf_format::arch::Arch;

use crate::guest::machine::Machine;

/// Where a frame will resume. How the frame stopped decides which of its registers can be known.
#[derive(Clone, Copy)]
pub enum Resumption {
    Return(ReturnAddress),
    /// A trap, or the plugin's own callback, interrupted the frame before this instruction.
    Interrupted(RunningAddress),
}

impl Resumption {
    /// The instruction that the frame is charged to. For a caller, that is its call.
    pub fn instruction(self) -> RunningAddress {
        match self {
            Self::Interrupted(address) => address,
            Self::Return(address) => address.call(),
        }
    }

    /// The value of the program counter once the frame resumes.
    pub fn pc(self) -> u64 {
        match self {
            Self::Interrupted(address) => address.0,
            Self::Return(address) => address.0,
        }
    }

    pub fn with_pc(self, pc: u64) -> Self {
        match self {
            Self::Return(_) => Self::Return(ReturnAddress(pc)),
            Self::Interrupted(_) => Self::Interrupted(RunningAddress(pc)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub at: Resumption,
    pub sp: u64,
    /// When this is false, `sp` is only a lower bound.
    pub sp_is_exact: bool,
    pub fp: Option<u64>,
    pub link: Option<u64>,
    /// The register that [`Arch::spare`] names.
    pub spare: Option<u64>,
    /// Whether the vCPU's other registers are the frame's own.
    pub has_registers: bool,
    /// Whether the frame called a compiler's helper, which it may do before it saves anything.
    pub calls_helper: bool,
}

impl Frame {
    /// The frame that the vCPU is running.
    pub fn live(arch: &Arch, pc: RunningAddress, machine: &impl Machine) -> Option<Self> {
        let read = |register| machine.general(arch, register);
        let (sp, fp, link) = (read(arch.sp)?, read(arch.fp), arch.link.and_then(read));
        let spare = arch.other_fp.and_then(read);
        Some(Self { spare, has_registers: true, ..Self::interrupted(pc.0, sp, fp, link) })
    }

    /// A frame that made a call, which overwrote its link register.
    pub fn calling(pc: u64, sp: u64, sp_is_exact: bool, fp: Option<u64>) -> Self {
        let at = Resumption::Return(ReturnAddress(pc));
        Self { at, sp_is_exact, ..Self::interrupted(pc, sp, fp, None) }
    }

    pub fn interrupted(pc: u64, sp: u64, fp: Option<u64>, link: Option<u64>) -> Self {
        let at = Resumption::Interrupted(RunningAddress(pc));
        let (spare, has_registers, calls_helper) = Default::default();
        Self { at, sp, sp_is_exact: true, fp, link, spare, has_registers, calls_helper }
    }

    pub fn is_calling(&self) -> bool {
        matches!(self.at, Resumption::Return(_))
    }
}
