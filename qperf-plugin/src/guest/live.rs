//! Reads the registers and memory of the running guest, from inside a vCPU's callback.

use super::devices::{DeviceGuard, Mapping};
use super::machine::Machine;
use super::vcpus::RegisterSet;
use crate::qemu::{HostPage, Vcpu};

pub struct LiveMachine<'a> {
    pub vcpu: &'a Vcpu,
    pub registers: &'a RegisterSet,
    /// The page of the code that is being translated. An old QEMU lets a plugin read no other memory.
    pub host_page: Option<HostPage>,
    pub(super) devices: &'a DeviceGuard,
    pub(super) mapping: Mapping<'a>,
}

impl Machine for LiveMachine<'_> {
    fn register(&self, name: &str) -> Option<u64> {
        self.vcpu.register(*self.registers.get(name)?)
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        match self.host_page {
            Some(page) => page.read(address, buffer),
            None => {
                self.vcpu.can_read()
                    && self.devices.allows(self, &self.mapping, address, buffer.len())
                    && self.vcpu.read(address, buffer)
            }
        }
    }
}
