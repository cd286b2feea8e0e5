//! Samples accesses to devices, through memory or through x86's I/O ports.

use std::cell::Cell;

use qperf_format::arch::{Access, Rounds};

use super::probe::{Probe, Sampling, Translation};
use crate::guest::{LiveMachine, Machine, Point};
use crate::qemu::{AccessCallback, Block, Callback, MemoryAccess, Vcpu};

const PAGE: u64 = 4096;

pub struct Mmio(pub Sampling);

impl Probe for Mmio {
    fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let first = if Block::ends_at_devices() { block.len() - 1 } else { 0 };
        for index in first..block.len() {
            let accessor = || Accessor { sampling: &self.0, point: Point::new(block, index) };
            let instruction = block.instruction(index);
            instruction.with_bytes(|bytes| match arch.port_access(bytes) {
                Some(register) => {
                    let (number, rounds) = (bytes.last().copied(), arch.rounds(bytes));
                    let port = Port { accessor: accessor(), register, number, rounds };
                    match rounds {
                        Some(rounds) => instruction.call_per_access(rounds.access, port),
                        None => instruction.call(port),
                    }
                }
                None if arch.may_reach_device(bytes) => {
                    instruction.watch_accesses(&[Access::Load, Access::Store], Memory(accessor()));
                }
                None => {}
            });
        }
    }
}

/// An instruction that can reach a device.
struct Accessor {
    sampling: &'static Sampling,
    point: Point,
}

impl Accessor {
    fn count(&self, vcpu: &Vcpu, device: impl FnOnce(&LiveMachine) -> String) {
        let Self { sampling, point } = self;
        sampling.samplers.with(vcpu, |sampler| {
            if sampler.schedule(sampling.event).count_one() {
                let value = sampling.one_period();
                sampler.take(point, vcpu, value, |sample, machine| sample.note = device(machine));
            }
        });
    }
}

struct Memory(Accessor);

impl AccessCallback for Memory {
    fn run(&self, vcpu: &Vcpu, access: &MemoryAccess) {
        let Some(device) = access.device() else { return };
        // QEMU names no device that is smaller than a page, and makes up a name from a host address.
        self.0.count(vcpu, |_| match device.device_name() {
            name if name.starts_with("anon") => {
                format!("device {:#x}", device.physical_address() & !(PAGE - 1))
            }
            name => format!("device {name}"),
        });
    }
}

struct Port {
    accessor: Accessor,
    /// The register with the port's number, if the instruction does not hold it.
    register: Option<&'static str>,
    number: Option<u8>,
    rounds: Option<Rounds>,
}

thread_local! {
    static IS_TRIAL_STORE: Cell<bool> = const { Cell::new(false) };
}

impl Callback for Port {
    fn run(&self, vcpu: &Vcpu) {
        // For each round of `rep ins`, QEMU tries the store before it reads the port.
        if self.rounds.is_some_and(|it| it.is_doubled)
            && !IS_TRIAL_STORE.replace(!IS_TRIAL_STORE.get())
        {
            return;
        }
        self.accessor.count(vcpu, |machine| {
            let number =
                self.register.map_or(self.number.map(u64::from), |name| machine.register(name));
            number.map_or("port".into(), |number| format!("port {:#x}", number & 0xffff))
        });
    }
}
