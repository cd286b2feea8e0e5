//! Finds the instructions with which the guest starts something that QEMU finishes in the
//! background, such as a disk's request, and makes a sync point right after each. The harness says
//! which device addresses start such work.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::Access;
use qperf_format::link::{Bus, DeviceRequest, SyncPoint, SyncReply};

use super::semihosting::SemihostingCall;
use crate::guest::Machine;
use crate::link::SyncChannel;
use crate::probes::probe::Translation;
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};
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

impl DeviceRequests {
    pub fn new(samplers: &'static Samplers, harness: &'static SyncChannel) -> Self {
        Self { samplers, harness, known: Mutex::default(), pending: Mutex::default() }
    }

    /// Under `-icount` only a block's last instruction reaches a device. If an earlier one tries,
    /// QEMU runs it again as a block of its own.
    pub fn attach(&'static self, &Translation { arch, block, .. }: &Translation) {
        let last = block.instruction(block.len() - 1);
        last.with_bytes(|bytes| {
            if let Some(register) = arch.port_access(bytes).filter(|_| arch.drives_port(bytes)) {
                let counter = arch.rounds(bytes).and(arch.repeat_counter);
                let number = bytes.last().copied();
                last.call(PortAccess { requests: self, register, number, counter });
            } else if arch.power_calls.0.iter().any(|call| call.matches(bytes)) {
                last.call(FirmwareCall(self));
            } else if arch.semihosting_calls.iter().any(|call| call.matches(bytes)) {
                last.call(SemihostingCall { samplers: self.samplers, harness: self.harness });
            } else if arch.may_reach_device(bytes) {
                last.watch_accesses(&[Access::Store], Store(self));
            }
        });
    }

    pub fn finish_pending(&self) {
        if let Some(request) = lock(&self.pending).take() {
            self.harness.sync(&SyncPoint::Request(request));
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

struct Store(&'static DeviceRequests);

impl AccessCallback for Store {
    fn run(&self, _: &Vcpu, access: &MemoryAccess) {
        if let Some(device) = access.device()
            && let Some(request) = self.0.request_at(Bus::Memory, device.physical_address())
        {
            self.0.harness.sync(&SyncPoint::Request(request));
        }
    }
}

struct PortAccess {
    requests: &'static DeviceRequests,
    /// The register with the port's number, unless the instruction has the number itself.
    register: Option<&'static str>,
    number: Option<u8>,
    /// For a repeated instruction, the register with the rounds that are left. Only the last round
    /// makes a request.
    counter: Option<&'static str>,
}

impl Callback for PortAccess {
    fn run(&self, vcpu: &Vcpu) {
        let read = |name| {
            self.requests.samplers.with(vcpu, |sampler| sampler.machine(vcpu).register(name))
        };
        if self.counter.and_then(read).is_some_and(|rounds| rounds > 1) {
            return;
        }
        let port = self.register.map_or(self.number.map(u64::from), read);
        if let Some(request) = port.and_then(|it| self.requests.request_at(Bus::Ports, it & 0xffff))
        {
            self.requests.sync_at_next_block(vcpu, request);
        }
    }
}

struct FirmwareCall(&'static DeviceRequests);

impl Callback for FirmwareCall {
    fn run(&self, vcpu: &Vcpu) {
        let (samplers, arch) = (self.0.samplers, self.0.samplers.guest.arch);
        let function = samplers.with(vcpu, |sampler| sampler.machine(vcpu).argument(arch, 0));
        if function.is_some_and(|function| arch.power_calls.1.contains(&function)) {
            self.0.sync_at_next_block(vcpu, DeviceRequest::Power);
        }
    }
}
