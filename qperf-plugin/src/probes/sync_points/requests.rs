//! Finds the instructions with which the guest starts something that QEMU finishes in the
//! background, and holds it right after each. The host says which device addresses those are.

use std::collections::BTreeMap;
use std::sync::Mutex;

use qperf_format::arch::Access;
use qperf_format::hold::{Bus, Hold, Reply, Request};

use super::caller::Caller;
use super::semihosting::SemihostingCall;
use crate::guest::Machine;
use crate::probes::probe::Translation;
use crate::qemu::{AccessCallback, Callback, MemoryAccess, Vcpu};
use crate::sampling::Samplers;
use crate::sync::lock;

/// By its first address, a range's last address and what a store to it is.
type Surveyed = BTreeMap<(Bus, u64), (u64, Option<Request>)>;

pub struct Requests {
    samplers: &'static Samplers,
    caller: &'static Caller,
    surveyed: Mutex<Surveyed>,
    /// QEMU has no callback after an instruction that touches no memory, so such a request waits
    /// here for the next block.
    pending: Mutex<Option<Request>>,
}

impl Requests {
    pub fn new(samplers: &'static Samplers, caller: &'static Caller) -> Self {
        Self { samplers, caller, surveyed: Mutex::default(), pending: Mutex::default() }
    }

    /// Under `-icount` only a block's last instruction reaches a device. QEMU runs any other that
    /// tries again, as a block of its own.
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
                last.call(SemihostingCall { samplers: self.samplers, caller: self.caller });
            } else if arch.may_reach_device(bytes) {
                last.watch_accesses(&[Access::Store], Store(self));
            }
        });
    }

    pub fn finish_pending(&self) {
        if let Some(request) = lock(&self.pending).take() {
            self.caller.hold(&Hold::Request(request));
        }
    }

    fn hold_at_next_block(&self, vcpu: &Vcpu, request: Request) {
        *lock(&self.pending) = Some(request);
        self.samplers.with(vcpu, |sampler| sampler.set_alarm(sampler.instructions()));
    }

    fn request_at(&self, bus: Bus, address: u64) -> Option<Request> {
        let mut surveyed = lock(&self.surveyed);
        match surveyed.range((bus, 0)..=(bus, address)).next_back() {
            Some((_, &(last, request))) if address <= last => request,
            _ => {
                let reply = self.caller.hold(&Hold::Survey { bus, address })?;
                let Reply::Device { addresses, request } = reply else { return None };
                surveyed.insert((bus, *addresses.start()), (*addresses.end(), request));
                request
            }
        }
    }
}

struct Store(&'static Requests);

impl AccessCallback for Store {
    fn run(&self, _: &Vcpu, access: &MemoryAccess) {
        if let Some(device) = access.device()
            && let Some(request) = self.0.request_at(Bus::Memory, device.physical_address())
        {
            self.0.caller.hold(&Hold::Request(request));
        }
    }
}

struct PortAccess {
    requests: &'static Requests,
    /// The register with the port's number, if the instruction does not hold it.
    register: Option<&'static str>,
    number: Option<u8>,
    /// For a repeated instruction, the register with the rounds that are left. Only the last counts.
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
            self.requests.hold_at_next_block(vcpu, request);
        }
    }
}

struct FirmwareCall(&'static Requests);

impl Callback for FirmwareCall {
    fn run(&self, vcpu: &Vcpu) {
        let (samplers, arch) = (self.0.samplers, self.0.samplers.guest.arch);
        let function = samplers.with(vcpu, |sampler| sampler.machine(vcpu).argument(arch, 0));
        if function.is_some_and(|function| arch.power_calls.1.contains(&function)) {
            self.0.hold_at_next_block(vcpu, Request::Power);
        }
    }
}
