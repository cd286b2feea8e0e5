//! Asks QEMU whether an address of the guest leads to memory. The plugin cannot find that out
//! without touching it.

use std::os::unix::net::UnixListener;
use std::time::Duration;

use super::command::CommandLine;
use super::human_monitor::HumanMonitor;
use super::scratch::{Scratch, option_value};
use crate::error::Error;

/// The main loop may itself be waiting for the vCPU that asks.
const PATIENCE: Duration = Duration::from_secs(2);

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
        if self.monitor.is_none() {
            self.monitor = HumanMonitor::new(self.listener.accept().ok()?.0).ok();
        }
        let monitor = self.monitor.as_mut()?;
        let mut run = |lines: &[&str]| monitor.run(lines, |waited| waited > PATIENCE);
        let translated = run(&[&format!("cpu {cpu}"), &format!("gva2gpa {address:#x}")])?;
        let physical = translated.trim().strip_prefix("gpa: ")?;
        Some(run(&[&format!("gpa2hva {physical}")])?.starts_with("Host virtual address"))
    }
}
