//! Samples accesses to devices, through memory or through x86's I/O ports.

use std::cell::Cell;

use qperf_format::arch::Access;

use crate::machine::{LiveMachine, Machine};
use crate::profiler::Profiler;
use crate::qemu::{Block, Callback, DeviceCallback, Vcpu};
use crate::span::Span;

const PAGE: u64 = 4096;

pub fn instrument(profiler: &'static Profiler, block: &Block) {
    let arch = profiler.settings.arch;
    for index in 0..block.len() {
        let (instruction, span) = (block.instruction(index), || Span::new(profiler, block, index));
        instruction.with_bytes(|bytes| match arch.port_access(bytes) {
            Some(register) => {
                let (number, rounds) = (bytes.last().copied(), arch.repeated_access(bytes));
                let port = Port { span: span(), register, number, rounds };
                match rounds {
                    Some(access) => instruction.call_per_access(access, port),
                    None => instruction.call(port),
                }
            }
            None if arch.may_fail(bytes) => instruction.call_per_device_access(Memory(span())),
            None => {}
        });
    }
}

fn record(span: &Span, vcpu: &Vcpu, device: impl FnOnce(&LiveMachine) -> String) {
    span.with_sampler(vcpu, |sampler| {
        if sampler.is_due_after_one_more() {
            sampler.take(span, vcpu, |sample, machine| sample.note = device(machine));
        }
    });
}

struct Memory(Span);

impl DeviceCallback for Memory {
    fn run(&self, vcpu: &Vcpu, device: &str, physical_address: u64) {
        // QEMU names no device that is smaller than a page, and makes up a name from a host address.
        record(&self.0, vcpu, |_| match device.starts_with("anon") {
            true => format!("device {:#x}", physical_address & !(PAGE - 1)),
            false => format!("device {device}"),
        });
    }
}

struct Port {
    span: Span,
    /// The register with the port's number, if the instruction does not hold it.
    register: Option<&'static str>,
    number: Option<u8>,
    rounds: Option<Access>,
}

thread_local! {
    static IS_TRIAL_STORE: Cell<bool> = const { Cell::new(false) };
}

impl Callback for Port {
    fn run(&self, vcpu: &Vcpu) {
        // For each round of `rep ins`, QEMU tries the store before it reads the port.
        if self.rounds == Some(Access::Store) && !IS_TRIAL_STORE.replace(!IS_TRIAL_STORE.get()) {
            return;
        }
        record(&self.span, vcpu, |machine| {
            let number =
                self.register.map_or(self.number.map(u64::from), |name| machine.register(name));
            number.map_or("port".into(), |number| format!("port {:#x}", number & 0xffff))
        });
    }
}
