//! Learns where traps enter an x86 kernel, by watching `lidt` and `wrmsr`. QEMU does not show the
//! registers that hold the interrupt descriptor table (IDT) and the targets of system calls.

use std::cell::Cell;

use qperf_format::arch::{Access, Mode};

use super::probe::{Probe, Translation};
use crate::qemu::{MemoryAccess, Vcpu};
use crate::sampling::Samplers;

pub struct Gates(pub &'static Samplers);

impl Probe for Gates {
    fn attach(&'static self, Translation { arch, block, origin, .. }: &Translation) {
        let is_lidt = |operand: u8| operand & 0x38 == 0x18 && operand < 0xc0;
        let is_kernel = || origin.mode() == Mode::Kernel;
        for instruction in (0..block.len()).map(|index| block.instruction(index)) {
            instruction.with_bytes(|bytes| match arch.opcode(bytes) {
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

impl Gates {
    /// `lidt` loads the table's limit and then, two bytes on, the table's address.
    fn on_lidt_load(&self, vcpu: &Vcpu, address: u64) {
        thread_local!(static LAST_LOAD: Cell<u64> = const { Cell::new(0) });
        let (operand, vectors) = (LAST_LOAD.replace(address), &self.0.guest.vectors);
        if operand.wrapping_add(2) == address {
            self.0.with(vcpu, |sampler| vectors.load_idt(operand, &sampler.machine(vcpu)));
        }
    }
}
