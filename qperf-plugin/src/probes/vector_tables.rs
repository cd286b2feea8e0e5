//! Learns where traps enter a kernel for x86 or LoongArch, by watching the instructions that say so.
//! QEMU does not show the registers that they write, such as that of x86's interrupt descriptor table.

use std::cell::Cell;

use qperf_format::arch::{Access, ArchId, Mode};

use super::probe::{Probe, Translation};
use crate::guest::{Machine, VectorFinder};
use crate::qemu::{Instruction, MemoryAccess, Vcpu};
use crate::sampling::Samplers;

pub struct VectorTables(pub &'static Samplers);

impl Probe for VectorTables {
    fn attach(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        let is_lidt = |operand: u8| operand & 0x38 == 0x18 && operand < 0xc0;
        let is_kernel = || origin.mode() == Mode::Kernel;
        for instruction in (0..block.len()).map(|index| block.instruction(index)) {
            instruction.with_bytes(|bytes| match arch.opcode(bytes) {
                &[a, b, c, d] if arch.id == ArchId::Loongarch64 => {
                    self.watch_csr(&instruction, u32::from_le_bytes([a, b, c, d]));
                }
                &[0x0f, 0x01, operand, ..] if is_lidt(operand) && is_kernel() => {
                    let load = |vcpu: &Vcpu, it: &MemoryAccess| self.on_lidt_load(vcpu, it.address);
                    instruction.watch_accesses(&[Access::Load], load);
                }
                [0x0f, 0x30] if is_kernel() => {
                    instruction.call(self.0.callback(|sampler, vcpu| {
                        self.0.guest.vectors.write_msr(&sampler.machine(vcpu));
                    }))
                }
                _ => {}
            });
        }
    }

    /// A kernel sets these registers only once, as it boots.
    fn stays_while_disabled(&self) -> bool {
        true
    }
}

impl VectorTables {
    /// Watches a LoongArch instruction, if it is a `csrwr` or a `csrxchg` that may place vectors.
    fn watch_csr(&'static self, instruction: &Instruction, word: u32) {
        let (number, is_write) = (word >> 10 & 0x3fff, word >> 24 == 4 && word >> 5 & 31 != 0);
        let guest = self.0.guest;
        if is_write
            && VectorFinder::PLACING_CSRS.contains(&number)
            && guest.hidden_registers.is_none()
        {
            instruction.call(self.0.callback(move |sampler, vcpu| {
                if let Some(value) = sampler.machine(vcpu).general(guest.arch, word as u8 & 31) {
                    guest.vectors.write_csr(number, value);
                }
            }));
        }
    }

    /// `lidt` loads the table's limit and then, two bytes on, the table's address.
    fn on_lidt_load(&self, vcpu: &Vcpu, address: u64) {
        thread_local!(static LAST_LOAD: Cell<u64> = const { Cell::new(0) });
        let (operand, vectors) = (LAST_LOAD.replace(address), &self.0.guest.vectors);
        if operand.wrapping_add(2) == address {
            self.0.with(vcpu, |sampler| vectors.load_idt(operand, &sampler.machine(vcpu)));
        }
    }
}
