//! The commands that the harness gives QEMU's human monitor while a vCPU waits at a [sync point](super).
//!
//! Whatever cannot be made to repeat is reported as a *hazard*, which becomes a warning of the run.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use qperf_format::link::{Bus, SyncReply};
use serde_json::json;

use super::clock::GuestClock;
use super::devices;
use super::rcu::StoppedRcuThread;
use crate::qemu::human_monitor::{HumanMonitor, Silence};
use crate::qemu::monitor::Monitor;
use crate::qemu::registers;
use crate::qemu::threads::Threads;

/// A command that does nothing, but takes a few rounds of QEMU's main loop.
const IDLE_LINE: &str = "  ";
/// This command waits for the requests of all disks, not only those of the empty drive that it names.
const DRAIN: &str = "qemu-io qperf aio_flush";
/// This command fails, but as a side effect it waits for QEMU's pending RCU callbacks.
const DRAIN_RCU: &str = "device_add none";
/// A request that finds no idle I/O thread starts one, and that ends the vCPU's time slice. Whether
/// one is idle depends on the host, so this command starts a pool of a fixed size up front.
const FIX_IO_THREADS: &str =
    "object_add main-loop,id=qperf-loop,thread-pool-min=4,thread-pool-max=4";
/// The pause between checks of QEMU's threads while one of them flushes a file.
const FLUSH_PAUSE: Duration = Duration::from_micros(200);

const RCU_HAZARD: &str = "this QEMU's RCU thread can end a vCPU's time slice at any time, and qperf \
    could not stop that thread; allow ptrace on Linux, or use one vCPU or a QEMU before 10.2";
const IO_THREAD_HAZARD: &str = "QEMU may start I/O threads at any time, and each start ends a vCPU's \
    time slice; remove -object main-loop from the command";
const CLOCK_HAZARD: &str = "QEMU did not show the guest's clock, so elapsed times leave out the time in \
    which all vCPUs were halted";
const SILENCE_HAZARD: &str = "QEMU did not answer while the guest was stopped";

pub struct Control {
    monitor: HumanMonitor,
    clock: Option<GuestClock>,
    /// A virtio-pmem device flushes its file on a thread for which no drain waits.
    has_virtio_pmem: bool,
    /// Whether the timer that ends time slices runs. A guest with one vCPU mostly has no such timer.
    are_slices_on: Option<bool>,
    /// Keeps QEMU's RCU thread stopped until this is dropped.
    stopped_rcu: Option<StoppedRcuThread>,
    hazards: Sender<String>,
}

impl Control {
    pub fn new(monitor: HumanMonitor, clock: Option<GuestClock>, hazards: Sender<String>) -> Self {
        let (are_slices_on, stopped_rcu) = (None, None);
        Self { monitor, clock, has_virtio_pmem: false, are_slices_on, stopped_rcu, hazards }
    }

    /// QEMU's threads, on a host that shows them.
    pub fn threads(&self) -> Option<&Threads> {
        self.monitor.threads.as_ref()
    }

    /// Makes several vCPUs switch at fixed guest times. Under `-icount` a vCPU runs until the next
    /// timer, which can be long for one that spins on another. A network filter that is attached to
    /// nothing serves as a timer that the guest cannot see.
    pub fn prepare_vcpus(&mut self, qemu: u32, slice_micros: u64, qmp: &mut Monitor) {
        let vcpus = qmp.call("query-cpus-fast", json!({})).unwrap_or_default();
        let version = qmp.call("query-version", json!({})).unwrap_or_default();
        let number = |part| version["qemu"][part].as_u64().unwrap_or(0);
        let release = (number("major"), number("minor"));
        // QEMU 8.2 can skip to the end of time, and hang there, if Arm's timer is the only one that is set.
        let needs_timer =
            release == (8, 2) && matches!(vcpus[0]["target"].as_str(), Some("arm" | "aarch64"));
        if vcpus.as_array().is_none_or(|vcpus| vcpus.len() < 2) && !needs_timer {
            return;
        }
        if !self.run(&[FIX_IO_THREADS], qmp).trim().is_empty() {
            self.warn(IO_THREAD_HAZARD);
        }
        let filter = format!(
            "object_add filter-buffer,id=qperf-slices,netdev=qperf-hub,interval={slice_micros}"
        );
        self.run(&["netdev_add hubport,id=qperf-hub,hubid=9999", &filter, DRAIN_RCU], qmp);
        self.are_slices_on = Some(true);
        if release >= (10, 2) {
            self.stopped_rcu = StoppedRcuThread::stop(qemu);
            if self.stopped_rcu.is_none() {
                self.warn(RCU_HAZARD);
            }
        }
    }

    /// Starts or stops the timer that ends the vCPUs' time slices.
    pub fn set_slices(&mut self, on: bool, qmp: &mut Monitor) {
        if self.are_slices_on == Some(!on) {
            let status = if on { "on" } else { "off" };
            self.run(&[&format!("qom-set qperf-slices status {status}")], qmp);
            self.are_slices_on = Some(on);
        }
    }

    /// Returns once QEMU's main loop has done all that was waiting, such as reading a key.
    pub fn catch_up(&mut self, qmp: &mut Monitor) {
        self.run(&[IDLE_LINE], qmp);
    }

    /// Returns once every disk has finished its requests.
    pub fn drain_disks(&mut self, qmp: &mut Monitor) {
        self.run(&[DRAIN, IDLE_LINE], qmp);
        while self.has_virtio_pmem
            && let Some(threads) = self.threads()
            && threads.main_loop_sleeps().is_some()
            && !threads.are_asleep()
            && !qmp.is_overdue()
        {
            thread::sleep(FLUSH_PAUSE);
        }
    }

    /// Lets QEMU act on a store that may power the machine off, so that QMP reports the shutdown.
    pub fn await_power_change(&mut self, qmp: &mut Monitor) {
        let _ = self.try_run(&[IDLE_LINE], qmp);
    }

    /// Says what a store to this device address starts, unless QEMU does not answer.
    pub fn describe(&mut self, bus: Bus, address: u64, qmp: &mut Monitor) -> Option<SyncReply> {
        let tree = self.try_run(&["info mtree -f"], qmp).ok()?;
        self.has_virtio_pmem |= tree.contains("virtio-pmem");
        Some(devices::describe(&tree, bus, address))
    }

    /// The number of the vCPU whose general registers have these values.
    pub fn vcpu_with(&mut self, values: &[u64], qmp: &mut Monitor) -> Option<u32> {
        registers::vcpu_with(&self.run(&["info registers -a"], qmp), values)
    }

    /// The guest's clock, in microseconds.
    pub fn read_clock(&mut self, qmp: &mut Monitor) -> Option<u64> {
        let mut clock = self.clock.take();
        let micros = clock.as_mut().and_then(|clock| clock.read(|| self.catch_up(qmp)));
        self.clock = clock;
        if micros.is_none() && qmp.shutdown_reason.is_none() {
            self.warn(CLOCK_HAZARD);
        }
        micros
    }

    pub fn warn(&self, hazard: &str) {
        // Sending fails only once the run has ended.
        let _ = self.hazards.send(hazard.into());
    }

    /// Gives what the last line printed, or no text if QEMU does not answer, as when it shuts down.
    fn run(&mut self, lines: &[&str], qmp: &mut Monitor) -> String {
        self.try_run(lines, qmp).unwrap_or_else(|silence| {
            if silence == Silence::Blocked {
                self.warn(SILENCE_HAZARD);
            }
            String::new()
        })
    }

    /// Like `run`, but a blocked main loop gives no warning. After a store that resets the machine, the
    /// loop blocks until the vCPU is released. That is harmless, as the vCPU stops at a repeatable point.
    fn try_run(&mut self, lines: &[&str], qmp: &mut Monitor) -> Result<String, Silence> {
        let printed = self.monitor.run(lines, || {
            qmp.poll();
            qmp.shutdown_reason.is_some() || qmp.is_overdue()
        });
        if printed.is_err() && qmp.is_overdue() {
            self.warn(SILENCE_HAZARD);
        }
        printed
    }
}
