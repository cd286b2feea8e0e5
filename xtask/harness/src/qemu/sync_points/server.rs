//! Serves sync points, at which the plugin stops a vCPU until the harness replies. Most get their reply
//! at once. At a *poll*, the reply waits until the supervisor has read the console and pressed its keys.
//!
//! *Progress* is the guest's own measure of time: its instructions, plus a fixed amount for each halt.

use std::io::Read;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use qperf_format::link::{Connection, DeviceRequest, SyncPoint, SyncReply};

use super::control::Control;
use super::setup::SyncSetup;
use super::sleep::{Halt, Sleep};
use crate::qemu::human_monitor::HumanMonitor;
use crate::qemu::monitor::Monitor;

const DRIFT_HAZARD: &str = "a timer that does not wake the halted guest kept advancing its clock until qperf \
    typed; have the guest stop that timer, or set a timer that wakes the guest";
const HALT_HAZARD: &str =
    "this host does not show whether QEMU's threads sleep when the guest halts; use Linux";
const SEMIHOSTING_HAZARD: &str =
    "the guest read the host's clock, its input or a file that changes, through semihosting";
/// Even a guest that never idles may halt this often, to park the vCPUs that it does not use.
const PARKING_HALTS: u64 = 16;

/// A moment at which the supervisor may press keys.
#[derive(Clone, Copy)]
pub struct PollPoint {
    /// The guest's progress, or nanoseconds of host time in a run without sync points.
    pub now: u64,
    /// Whether the guest is at a halt instruction, and so idle.
    pub is_halt: bool,
    /// The guest has halted often since it started, so that is how it idles.
    pub idles_by_halting: bool,
}

/// How the supervisor ends a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Poll again when the guest prints, reaches a hook or a start or stop function, or reaches this progress.
    Until(Option<u64>),
    /// The recording ends here.
    End,
}

pub struct SyncServer {
    plugin: Connection,
    control: Control,
    setup: SyncSetup,
    guest: GuestState,
    /// The progress that the harness has counted for a sleeping guest. The plugin does not know of it.
    slept: u64,
}

#[derive(Clone, Copy)]
enum GuestState {
    Running,
    Stopped(PollPoint),
    /// The guest was released into a halt at `progress`, while the supervisor waits for `awaited`.
    Halted {
        progress: u64,
        awaited: u64,
        halt: Halt,
    },
    /// Nothing but a key will wake the guest, so it is as good as stopped until it gets one.
    Asleep {
        progress: u64,
        has_key: bool,
        halt: Halt,
    },
}

impl SyncServer {
    /// Call this once QMP is ready, as QEMU has then connected to every socket. `qemu` is its process id.
    pub fn start(
        mut setup: SyncSetup,
        plugin: Connection,
        qemu: u32,
        qmp: &mut Monitor,
        hazards: Sender<String>,
    ) -> Option<Self> {
        let (stream, _) = setup.monitor.accept().ok()?;
        stream.set_nonblocking(false).ok()?;
        let monitor = HumanMonitor::new(stream).ok()?;
        let clock = setup.clock.take().and_then(|socket| socket.connect(qmp));
        let mut control = Control::new(monitor, clock, hazards);
        control.prepare_vcpus(qemu, setup.slice_micros, qmp);
        Some(Self { plugin, control, setup, guest: GuestState::Running, slept: 0 })
    }

    /// Releases the guest, and serves sync points until the next poll or for this long. Says whether
    /// the plugin is still connected.
    pub fn serve(&mut self, time: Duration, qmp: &mut Monitor) -> bool {
        self.release(Release::Until(None), qmp);
        let began = Instant::now();
        while self.poll_point().is_none()
            && let Some(left) = time.checked_sub(began.elapsed())
        {
            if !self.plugin.is_ready_within(left) {
                self.check_for_sleep();
            } else if let Ok(point) = self.plugin.receive() {
                self.handle(point, qmp);
            } else {
                return false;
            }
        }
        true
    }

    /// Where the guest is, if it is stopped for a poll.
    pub fn poll_point(&self) -> Option<PollPoint> {
        match self.guest {
            GuestState::Stopped(point) => Some(point),
            GuestState::Asleep { progress, .. } => {
                Some(PollPoint { now: progress, is_halt: true, idles_by_halting: true })
            }
            GuestState::Running | GuestState::Halted { .. } => None,
        }
    }

    /// Has `write` put a key into QEMU's standard input, and says whether the guest's UART took it.
    pub fn press(&mut self, write: impl FnOnce(), qmp: &mut Monitor) -> bool {
        // The first key wakes a sleeping guest, so a second key would race with the guest.
        if matches!(self.guest, GuestState::Asleep { has_key: true, .. }) {
            return false;
        }
        write();
        self.control.catch_up(qmp);
        // If QEMU left the key in the pipe, remove it, or its arrival would depend on host timing.
        if rustix::io::ioctl_fionread(&self.setup.keys).is_ok_and(|waiting| waiting > 0) {
            return self.setup.keys.read(&mut [0]).is_err();
        }
        if let GuestState::Asleep { has_key, .. } = &mut self.guest {
            *has_key = true;
        }
        true
    }

    /// Ends the poll, if the guest is stopped for one.
    pub fn release(&mut self, release: Release, qmp: &mut Monitor) {
        let Some(PollPoint { now: progress, is_halt, .. }) = self.poll_point() else { return };
        // A halted guest may never reach the awaited progress, so it is then watched for sleep.
        let awaited_in_halt = match release {
            Release::Until(awaited) if is_halt => awaited,
            _ => None,
        };
        if let GuestState::Stopped(_) = self.guest {
            // The timer for time slices would keep QEMU busy while all vCPUs are halted.
            self.control.set_slices(release != Release::End && awaited_in_halt.is_none(), qmp);
            self.reply(match release {
                Release::Until(awaited) => {
                    SyncReply::PollAgain(awaited.map(|it| it.saturating_sub(self.slept)))
                }
                Release::End => SyncReply::End,
            });
        }
        let halt = match self.guest {
            GuestState::Asleep { has_key: false, halt, .. } => halt,
            _ => Halt::begin(),
        };
        self.guest = match awaited_in_halt {
            Some(awaited) => GuestState::Halted { progress, awaited, halt },
            None => GuestState::Running,
        };
    }

    fn handle(&mut self, point: SyncPoint, qmp: &mut Monitor) {
        self.guest = GuestState::Running;
        let (control, mut reply) = (&mut self.control, SyncReply::Continue);
        match point {
            SyncPoint::Poll { progress, halts, is_halt } => {
                if is_halt && control.threads().is_none() {
                    control.warn(HALT_HAZARD);
                }
                let (now, idles_by_halting) = (progress + self.slept, halts > PARKING_HALTS);
                self.guest = GuestState::Stopped(PollPoint { now, is_halt, idles_by_halting });
                return;
            }
            SyncPoint::Identify(values) => reply = SyncReply::Vcpu(control.vcpu_with(&values, qmp)),
            SyncPoint::ReadClock => reply = SyncReply::Clock(control.read_clock(qmp)),
            // Without a description, the plugin asks again at the next store.
            SyncPoint::NewDevice { bus, address } => {
                reply = control.describe(bus, address, qmp).unwrap_or(reply);
            }
            SyncPoint::Request(DeviceRequest::Work) => control.drain_disks(qmp),
            SyncPoint::Request(DeviceRequest::Power) => control.await_power_change(qmp),
            SyncPoint::HostInput if self.setup.has_semihosting => control.warn(SEMIHOSTING_HAZARD),
            SyncPoint::HostInput => {}
        }
        // After a shutdown, the guest would run on for as long as the host takes to stop it. So the
        // recording ends here, unless the plugin is in the middle of a sample and cannot end it.
        let is_in_sample = matches!(reply, SyncReply::Vcpu(_) | SyncReply::Clock(_));
        let is_end = qmp.shutdown_reason.is_some() && !is_in_sample;
        self.reply(if is_end { SyncReply::End } else { reply });
    }

    /// If the halted guest turns out to be asleep, counts the awaited progress as reached.
    fn check_for_sleep(&mut self) {
        let GuestState::Halted { progress, awaited, ref mut halt } = self.guest else { return };
        let threads = self.control.threads();
        let Some(sleep) = halt.sleep(threads, self.setup.follows_host) else { return };
        let halt = *halt;
        // A vCPU that has just woken and now waits at a sync point looks asleep too, so rule that out.
        if self.plugin.is_ready_within(Duration::ZERO) {
            return;
        }
        if let Sleep::Drifting = sleep {
            self.control.warn(DRIFT_HAZARD);
        }
        self.slept += awaited.saturating_sub(progress);
        self.guest = GuestState::Asleep { progress: awaited.max(progress), has_key: false, halt };
    }

    fn reply(&self, reply: SyncReply) {
        // Sending fails only if QEMU has ended, which the next wait reports.
        let _ = self.plugin.send(&reply);
    }
}
