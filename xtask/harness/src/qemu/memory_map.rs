//! Asks QEMU's monitor what the plugin API does not tell: where the guest's memory is, which the plugin
//! cannot probe for as an address may be MMIO, and on an old QEMU also what memory and registers hold.

use std::ops::RangeInclusive;
use std::os::unix::net::UnixListener;

use itertools::Itertools;
use qperf_format::link::{Bus, RamBlock};
use regex::regex;

use super::command::CommandLine;
use super::human_monitor::HumanMonitor;
use super::regions::{memory_of_vcpus, regions};
use super::registers::{named_registers, vcpu_with};
use super::scratch::Scratch;
use crate::error::Error;

const HOST_ADDRESS: &str = "Host virtual address";

pub struct MemoryMap {
    listener: UnixListener,
    monitor: Option<HumanMonitor>,
    has_one_vcpu: bool,
}

impl MemoryMap {
    /// Adds a human monitor to QEMU's command, through which the questions are asked.
    pub fn attach(command: &mut CommandLine, scratch: &Scratch) -> Result<Self, Error> {
        command.add(&["-chardev", &scratch.chardev("map"), "-monitor", "chardev:qperf-map"]);
        Ok(Self { listener: scratch.listen("map")?, monitor: None, has_one_vcpu: false })
    }

    /// Translates a virtual address on the vCPU that has these general registers. Gives `None` if the
    /// address is not mapped.
    pub fn physical(&mut self, address: u64, registers: &[u64]) -> Option<u64> {
        self.choose_vcpu(registers)?;
        let said = self.run(&[&format!("gva2gpa {address:#x}")])?;
        u64::from_str_radix(said.trim().strip_prefix("gpa: ")?.trim_start_matches("0x"), 16).ok()
    }

    /// Reads at a virtual address on the vCPU that has these general registers, as far as it can.
    pub fn bytes(&mut self, address: u64, length: u64, registers: &[u64]) -> Option<Vec<u8>> {
        self.choose_vcpu(registers)?;
        let said = self.run(&[&format!("x /{length}xb {address:#x}")])?;
        let bytes = said.split_whitespace().filter_map(|word| word.strip_prefix("0x"));
        bytes.map(|digits| u8::from_str_radix(digits, 16).ok()).collect()
    }

    /// Each vCPU's registers, by name.
    pub fn registers(&mut self) -> Vec<Vec<(String, u64)>> {
        named_registers(&self.run(&["info registers -a"]).unwrap_or_default())
    }

    pub fn shares_thread(&mut self) -> bool {
        let said = self.run(&["info cpus"]).unwrap_or_default();
        !regex!(r"thread_id=\d+").find_iter(&said).map(|it| it.as_str()).all_unique()
    }

    /// The physical addresses that can be read without reaching a device.
    pub fn ranges(&mut self) -> Vec<RangeInclusive<u64>> {
        memory_of_vcpus(&self.run(&["info mtree -f"]).unwrap_or_default())
    }

    /// The blocks of main memory, which is taken to be the RAM with the largest block. Other RAM, such as
    /// a device's, may be unmapped later.
    pub fn ram(&mut self) -> Vec<RamBlock> {
        let tree = self.run(&["info mtree -f"]).unwrap_or_default();
        let ram_regions = || regions(&tree, Bus::Memory).filter(|it| it.kind == "ram");
        let main = ram_regions().max_by_key(|it| it.addresses.end() - it.addresses.start());
        let main = main.map(|it| it.name);
        let blocks = ram_regions().filter(|it| Some(it.name) == main).filter_map(|region| {
            let (start, last) = region.addresses.into_inner();
            Some(RamBlock {
                start,
                length: last - start + 1,
                host_address: self.host_address(start)?,
            })
        });
        blocks.collect()
    }

    /// Where QEMU's process has the byte at a physical address, if that is RAM or ROM.
    pub fn host_address(&mut self, physical: u64) -> Option<u64> {
        let said = self.run(&[&format!("gpa2hva {physical:#x}")])?;
        let (_, address) = said.strip_prefix(HOST_ADDRESS)?.trim().rsplit_once(" is 0x")?;
        u64::from_str_radix(address, 16).ok()
    }

    fn choose_vcpu(&mut self, registers: &[u64]) -> Option<()> {
        if !self.has_one_vcpu {
            let listing = self.run(&["info registers -a"])?;
            self.has_one_vcpu = listing.matches("CPU#").count() == 1;
            self.run(&[&format!("cpu {}", vcpu_with(&listing, registers).unwrap_or(0))])?;
        }
        Some(())
    }

    fn run(&mut self, lines: &[&str]) -> Option<String> {
        if self.monitor.is_none() {
            self.listener.set_nonblocking(false).ok()?;
            self.monitor = HumanMonitor::new(self.listener.accept().ok()?.0).ok();
        }
        self.monitor.as_mut()?.run(lines, || false).ok()
    }
}
