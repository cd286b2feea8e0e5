//! Finds the instruction at which a trap enters the guest's code, on any architecture, and reads
//! there what the trap has interrupted.

use qperf_format::arch::{Cause, Mode, UserStack};

use super::context::Guest;
use super::cortex_m;
use super::machine::Machine;
use super::vectors::{TrapFrame, Vector};

/// At each vector of 32-bit Arm, how far the link register is past the trapped instruction.
const LINK_OFFSETS: [u64; 8] = [0, 2, 2, 4, 8, 0, 4, 4];
const DATA_ABORT: u16 = 4;

#[derive(Clone, Copy)]
pub enum TrapEntry {
    /// A vector of RISC-V, AArch64, x86 or LoongArch.
    Vector(Vector),
    /// The vector of 32-bit Arm that has this index, from 0 to 7.
    Arm(u16),
    /// A Cortex-M's handler, which is an ordinary function.
    CortexM,
}

impl TrapEntry {
    /// The entry at this address, which the vCPU is about to run in `mode`.
    pub(super) fn at(guest: &Guest, address: u64, mode: Mode, vcpu: &impl Machine) -> Option<Self> {
        if guest.arch.stacks_exceptions {
            let handler = cortex_m::handler(guest.arch, cortex_m::new_exception(vcpu)?, vcpu)?;
            (handler == address).then_some(Self::CortexM)
        } else if guest.arch.user_stack == UserStack::Hidden {
            arm_vector(address, vcpu).map(Self::Arm)
        } else {
            guest.vectors.at(address, mode, vcpu).map(Self::Vector)
        }
    }

    /// Why the trap was taken, or `None` if a Cortex-M's handler was called like a function.
    pub fn cause(self, guest: &Guest, machine: &impl Machine) -> Option<Cause> {
        Some(match self {
            Self::Vector(vector) => guest.vectors.cause(vector, machine),
            Self::Arm(index) => Cause::of_arm(index),
            Self::CortexM => Cause::of_cortex_m(cortex_m::new_exception(machine)? as u16),
        })
    }

    /// The registers of the interrupted code, if QEMU shows them.
    pub fn frame(self, guest: &Guest, machine: &impl Machine) -> Option<TrapFrame> {
        match self {
            Self::Vector(vector) => guest.vectors.interrupted(vector, machine),
            Self::Arm(_) => None,
            Self::CortexM => Some(cortex_m::interrupted(guest.arch, machine)?.0),
        }
    }

    /// The address of the interrupted instruction, which 32-bit Arm shows without the other registers.
    pub fn interrupted_pc(self, guest: &Guest, machine: &impl Machine) -> Option<u64> {
        match self {
            Self::Arm(index) => {
                Some(machine.register("lr")?.wrapping_sub(LINK_OFFSETS[usize::from(index)]))
            }
            _ => self.frame(guest, machine).map(|frame| frame.pc),
        }
    }

    /// Whether a load or a store that faults can lead here.
    pub fn takes_data_faults(self) -> bool {
        match self {
            Self::Vector(vector) => vector.takes_data_faults(),
            Self::Arm(index) => index == DATA_ABORT,
            Self::CortexM => false,
        }
    }

    /// The address of the load or the store that has faulted, if one caused this trap.
    pub fn faulting_access(self, guest: &Guest, machine: &impl Machine) -> Option<u64> {
        let is_data_fault = match self {
            Self::Vector(vector) => guest.vectors.is_data_fault(vector, machine),
            _ => self.takes_data_faults(),
        };
        is_data_fault.then(|| self.interrupted_pc(guest, machine))?
    }
}

fn arm_vector(address: u64, machine: &impl Machine) -> Option<u16> {
    const HIGH_VECTORS: u64 = 1 << 13;
    /// The processor's mode at each vector. Reset is no trap, and the sixth vector is not used.
    const MODES: [u64; 8] = [0, 0x1b, 0x13, 0x17, 0x17, 0, 0x12, 0x11];
    let index = address % 32 / 4;
    (MODES[index as usize] == machine.register("cpsr")? & 0x1f).then_some(())?;
    let base = match machine.register("SCTLR")? & HIGH_VECTORS {
        0 => machine.register("VBAR").unwrap_or(0),
        _ => 0xffff_0000,
    };
    (address == base + 4 * index).then_some(index as u16)
}
