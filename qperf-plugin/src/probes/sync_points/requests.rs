//! Finds the instructions that start work which QEMU finishes in the background, such as a disk
//! read. After each, the vCPU stops at a *sync point* until the work is done. The harness says
//! which device addresses start such work.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::{Access, is_one_of};
use qperf_format::link::{Bus, DeviceRequest, SyncPoint, SyncReply};

use super::semihosting;
use crate::guest::Machine;
use crate::link::SyncChannel;
use crate::probes::probe::Translation;
use crate::qemu::{MemoryAccess, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

/// The device ranges that the harness has described. The key is a range's first address, and the value
/// is its last address and the request that a store to it makes.
type KnownDevices = BTreeMap<(Bus, u64), (u64, Option<DeviceRequest>)>;

pub struct DeviceRequests {
    samplers: &'static Samplers,
    harness: &'static SyncChannel,
    known: Mutex<KnownDevices>,
    /// QEMU has no callback after an instruction that touches no memory, such as `out`, so its
    /// request waits here for the next block.
    pending: Mutex<Option<DeviceRequest>>,
}

struct PortAccess {
    /// The register with the port's number, unless the instruction has the number itself.
    register: Option<&'static str>,
    number: Option<u8>,
    /// For a `rep` instruction, the register that counts down. Only the last round makes a request.
    counter: Option<&'static str>,
}

impl DeviceRequests {
    pub fn new(samplers: &'static Samplers, harness: &'static SyncChannel) -> Self {
        Self { samplers, harness, known: Mutex::default(), pending: Mutex::default() }
    }

    /// Under `-icount` only a block's last instruction reaches a device. If an earlier one tries,
    /// QEMU runs it again as a block of its own.
    pub fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let last = block.last();
        last.with_bytes(|bytes| {
            if let Some(register) = arch.port_access(bytes).filter(|_| arch.drives_port(bytes)) {
                let counter = arch.rounds(bytes).and(arch.repeat_counter);
                let access = PortAccess { register, number: bytes.last().copied(), counter };
                last.call(move |vcpu: &Vcpu| self.before_port_access(vcpu, &access));
            } else if is_one_of(arch.power_calls.0, bytes) {
                last.call(|vcpu: &Vcpu| self.before_firmware_call(vcpu));
            } else if is_one_of(arch.semihosting_calls, bytes) {
                last.call(|vcpu: &Vcpu| semihosting::check(self.samplers, self.harness, vcpu));
            } else if arch.may_reach_device(bytes) {
                let after_store = |_: &Vcpu, store: &MemoryAccess| self.after_store(store);
                last.watch_accesses(&[Access::Store], after_store);
            }
        });
    }

    pub fn finish_pending(&self) {
        if let Some(request) = lock(&self.pending).take() {
            self.harness.sync(&SyncPoint::Request(request));
        }
    }

    fn after_store(&self, store: &MemoryAccess) {
        if let Some(device) = store.device()
            && let Some(request) = self.request_at(Bus::Memory, device.physical_address())
        {
            self.harness.sync(&SyncPoint::Request(request));
        }
    }

    fn before_port_access(&self, vcpu: &Vcpu, access: &PortAccess) {
        let read = |name| self.samplers.with(vcpu, |sampler| sampler.machine(vcpu).register(name));
        if access.counter.and_then(read).is_some_and(|rounds| rounds > 1) {
            return;
        }
        let port = access.register.map_or(access.number.map(u64::from), read);
        if let Some(request) = port.and_then(|it| self.request_at(Bus::Ports, it & 0xffff)) {
            self.sync_at_next_block(vcpu, request);
        }
    }

    fn before_firmware_call(&self, vcpu: &Vcpu) {
        let arch = self.samplers.guest.arch;
        let function = self.samplers.with(vcpu, |sampler| sampler.machine(vcpu).argument(arch, 0));
        if function.is_some_and(|function| arch.power_calls.1.contains(&function)) {
            self.sync_at_next_block(vcpu, DeviceRequest::Power);
        }
    }

    fn sync_at_next_block(&self, vcpu: &Vcpu, request: DeviceRequest) {
        *lock(&self.pending) = Some(request);
        self.samplers.with(vcpu, |sampler| sampler.set_alarm(sampler.instructions()));
    }

    fn request_at(&self, bus: Bus, address: u64) -> Option<DeviceRequest> {
        let mut known = lock(&self.known);
        match known.range((bus, 0)..=(bus, address)).next_back() {
            Some((_, &(last, request))) if address <= last => request,
            _ => {
                let reply = self.harness.sync(&SyncPoint::NewDevice { bus, address })?;
                let SyncReply::Device { addresses, request } = reply else { return None };
                known.insert((bus, *addresses.start()), (*addresses.end(), request));
                request
            }
        }
    }
}
