//! One question to the locator: which module (file of code) is at this address of the guest?

use qperf_format::address::{Placement, RunningAddress};
use qperf_format::arch::Arch;

use super::modules::Modules;
use super::page::Page;
use crate::guest::machine::Machine;

pub struct Lookup<'a, M> {
    pub address: RunningAddress,
    pub arch: &'static Arch,
    pub modules: &'a Modules,
    pub machine: &'a M,
}

impl<M: Machine> Lookup<'_, M> {
    /// Reads the guest's page that holds `address`, which need not be the address looked up.
    pub fn read_page(&self, address: u64) -> Option<Page> {
        let start = Page::start_of(self.arch, address);
        let mut bytes = vec![0; self.arch.page_size as usize];
        self.machine.read(start, &mut bytes).then_some(Page { start, bytes })
    }

    pub fn address_space(&self) -> Option<u64> {
        self.machine.address_space(self.arch)
    }

    /// The index of the section that holds the address, if the module is loaded at `placement`.
    pub fn section(&self, placement: Placement) -> Option<usize> {
        self.modules.get(placement.module).map.section_index_at(placement.linked(self.address).0)
    }
}
