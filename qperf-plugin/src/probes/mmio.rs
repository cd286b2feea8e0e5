//! The event `mmio`, which samples accesses to devices, through memory or through x86's I/O ports.
//! Each sample's label names the device or the port.

use std::cell::Cell;

use qperf_format::arch::Access;

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{LiveMachine, Machine, Point};
use crate::qemu::{MemoryAccess, Vcpu};

const PAGE: u64 = 4096;

thread_local! {
    /// In each round of `rep ins`, QEMU tries the store once before it reads the port.
    static IS_MID_ROUND: Cell<bool> = const { Cell::new(false) };
}

pub struct Mmio(pub Sampling);

impl Probe for Mmio {
    fn is_costly(&self) -> bool {
        true
    }

    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let first = if self.0.samplers.guest.devices_end_blocks { block.len() - 1 } else { 0 };
        for index in first..block.len() {
            let instruction = block.instruction(index);
            instruction.with_bytes(|bytes| {
                if let Some(register) = arch.port_access(bytes) {
                    let (point, last_byte) = (Point::new(block, index), bytes.last().copied());
                    let count = move |vcpu: &Vcpu| self.on_port(&point, vcpu, register, last_byte);
                    match arch.rounds(bytes) {
                        Some(rounds) => instruction.call_per_round(rounds, &IS_MID_ROUND, count),
                        None => instruction.call(count),
                    }
                } else if arch.may_reach_device(bytes) {
                    let point = Point::new(block, index);
                    let count =
                        move |vcpu: &Vcpu, it: &MemoryAccess| self.on_access(&point, vcpu, it);
                    instruction.watch_accesses(&[Access::Load, Access::Store], count);
                }
            });
        }
    }
}

impl Mmio {
    fn on_access(&self, point: &Point, vcpu: &Vcpu, access: &MemoryAccess) {
        let Some(device) = access.device() else { return };
        // For a device that is smaller than a page, QEMU makes up a name from a host address.
        self.count(point, vcpu, |_| match device.device_name() {
            name if name.starts_with("anon") => {
                format!("device {:#x}", device.physical_address() & !(PAGE - 1))
            }
            name => format!("device {name}"),
        });
    }

    /// The port's number is in `register`, or else it is the instruction's last byte.
    fn on_port(&self, point: &Point, vcpu: &Vcpu, register: Option<&str>, last_byte: Option<u8>) {
        self.count(point, vcpu, |machine| {
            let number = register.map_or(last_byte.map(u64::from), |name| machine.register(name));
            number.map_or("port".into(), |number| format!("port {:#x}", number & 0xffff))
        });
    }

    fn count(&self, point: &Point, vcpu: &Vcpu, label: impl FnOnce(&LiveMachine) -> String) {
        self.0.samplers.with(vcpu, |sampler| {
            if sampler.picker(self.0.event).count_one() {
                let value = self.0.one_period();
                sampler.take(point, vcpu, value, |sample, machine| sample.label = label(machine));
            }
        });
    }
}
