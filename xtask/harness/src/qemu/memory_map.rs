//! Asks QEMU where the guest's memory is. The plugin cannot find that out without touching it.

use std::os::unix::net::UnixListener;
use std::time::Duration;

use qperf_format::hold::Bus;
use qperf_format::question::RamBlock;

use super::command::CommandLine;
use super::human_monitor::HumanMonitor;
use super::regions::regions;
use super::scratch::{Scratch, option_value};
use crate::error::Error;

/// The main loop may itself be waiting for the vCPU that asks.
const PATIENCE: Duration = Duration::from_secs(2);
const HOST_ADDRESS: &str = "Host virtual address";

pub struct MemoryMap {
    listener: UnixListener,
    monitor: Option<HumanMonitor>,
}

impl MemoryMap {
    /// Gives the command a monitor for this purpose.
    pub fn attach(command: &mut CommandLine, scratch: &Scratch) -> Result<Self, Error> {
        let (path, listener) = scratch.listen("map")?;
        let socket = format!("socket,id=qperf-map,path={}", option_value(&path));
        command.add(&["-chardev", &socket, "-monitor", "chardev:qperf-map"]);
        Ok(Self { listener, monitor: None })
    }

    /// `None` if the virtual address is not mapped on this vCPU.
    pub fn is_memory(&mut self, cpu: u32, address: u64) -> Option<bool> {
        let translated = self.run(&[&format!("cpu {cpu}"), &format!("gva2gpa {address:#x}")])?;
        let physical = translated.trim().strip_prefix("gpa: ")?;
        Some(self.run(&[&format!("gpa2hva {physical}")])?.starts_with(HOST_ADDRESS))
    }

    /// The largest stretch of RAM.
    pub fn ram(&mut self) -> Option<RamBlock> {
        let tree = self.run(&["info mtree -f"])?;
        let stretches = regions(&tree, Bus::Memory).filter(|it| it.is_ram).map(|it| {
            let (first, last) = it.addresses.into_inner();
            (first, last - first + 1)
        });
        let (start, length) = stretches.max_by_key(|&(_, length)| length)?;
        let said = self.run(&[&format!("gpa2hva {start:#x}")])?;
        let (_, host_address) = said.strip_prefix(HOST_ADDRESS)?.trim().rsplit_once(" is 0x")?;
        Some(RamBlock { start, length, host_address: u64::from_str_radix(host_address, 16).ok()? })
    }

    fn run(&mut self, lines: &[&str]) -> Option<String> {
        if self.monitor.is_none() {
            self.monitor = HumanMonitor::new(self.listener.accept().ok()?.0).ok();
        }
        self.monitor.as_mut()?.run(lines, |waited| waited > PATIENCE)
    }
}
