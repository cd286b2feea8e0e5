//! Watches an x86 kernel say where its traps enter, as QEMU does not show the registers for that.

use std::cell::Cell;

use qperf_format::arch::{Access, Mode};

use super::probe::{Probe, Translation};
use crate::guest::Machine;
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};
use crate::sampling::Samplers;

pub struct Gates(pub &'static Samplers);

impl Probe for Gates {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let is_kernel = || {
            let mode = self.0.guest.at_translation(block, |it| it.mode(arch));
            mode == Mode::Kernel
        };
        for instruction in (0..block.len()).map(|index| block.instruction(index)) {
            instruction.with_bytes(|bytes| match arch.opcode(bytes) {
                &[0x0f, 0x01, operand, ..]
                    if operand & 0x38 == 0x18 && operand < 0xc0 && is_kernel() =>
                {
                    instruction.watch_accesses(&[Access::Load], LoadsGates(self.0));
                }
                [0x0f, 0x30] if is_kernel() => instruction.call(WritesModelRegister(self.0)),
                _ => {}
            });
        }
    }

    /// A kernel says it once, as it boots.
    fn stays_while_disabled(&self) -> bool {
        true
    }
}

/// `lidt`, which loads the table's limit and then, two bytes on, its start.
struct LoadsGates(&'static Samplers);

impl AccessCallback for LoadsGates {
    fn run(&self, vcpu: &Vcpu, &MemoryAccess { address, .. }: &MemoryAccess) {
        thread_local!(static LAST_LOAD: Cell<u64> = const { Cell::new(0) });
        let limit = LAST_LOAD.replace(address);
        if limit.wrapping_add(2) == address {
            self.0.with(vcpu, |sampler| {
                self.0.guest.entrances.load_gates(limit, &sampler.machine(vcpu))
            });
        }
    }
}

struct WritesModelRegister(&'static Samplers);

impl Callback for WritesModelRegister {
    fn run(&self, vcpu: &Vcpu) {
        self.0.with(vcpu, |sampler| {
            self.0.guest.entrances.write_model_register(&sampler.machine(vcpu))
        });
    }
}
