//! Watches an x86 kernel say where its traps enter, as QEMU does not show the registers for that.

use std::cell::Cell;

use qperf_format::arch::Mode;

use super::probe::{Probe, Translation};
use crate::guest::Machine;
use crate::lane::Lanes;
use crate::qemu::{Callback, LoadCallback, Vcpu};

pub struct Gates(pub &'static Lanes);

impl Probe for Gates {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let is_kernel = || {
            let mode = self.0.guest.at_translation(block, |it| arch.mode(|name| it.register(name)));
            mode == Mode::Kernel
        };
        for instruction in (0..block.len()).map(|index| block.instruction(index)) {
            instruction.with_bytes(|bytes| match arch.opcode(bytes) {
                &[0x0f, 0x01, operand, ..]
                    if operand & 0x38 == 0x18 && operand < 0xc0 && is_kernel() =>
                {
                    instruction.call_per_load(LoadsGates(self.0));
                }
                [0x0f, 0x30] if is_kernel() => instruction.call(WritesModelRegister(self.0)),
                _ => {}
            });
        }
    }
}

/// `lidt`, which loads the table's limit and then, two bytes on, its start.
struct LoadsGates(&'static Lanes);

impl LoadCallback for LoadsGates {
    fn run(&self, vcpu: &Vcpu, address: u64) {
        thread_local!(static LAST_LOAD: Cell<u64> = const { Cell::new(0) });
        let limit = LAST_LOAD.replace(address);
        if limit.wrapping_add(2) == address {
            self.0.with(vcpu, |lane| self.0.guest.entrances.load_gates(limit, &lane.machine(vcpu)));
        }
    }
}

struct WritesModelRegister(&'static Lanes);

impl Callback for WritesModelRegister {
    fn run(&self, vcpu: &Vcpu) {
        self.0.with(vcpu, |lane| self.0.guest.entrances.write_model_register(&lane.machine(vcpu)));
    }
}
