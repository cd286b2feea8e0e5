//! Serves the plugin's holds, and leaves looks to the supervisor.

use std::any::Any;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use qperf_format::hold::{Hold, Reply, Request};
use serde_json::json;

use super::clock::{ClockSocket, GuestClock};
use super::sleep::{Halt, Sleep};
use super::{devices, registers};
use crate::error::Error;
use crate::qemu::CommandLine;
use crate::qemu::hazards::{has_semihosting, hazards};
use crate::qemu::human_monitor::{HumanMonitor, Silence, is_timeout};
use crate::qemu::monitor::Monitor;
use crate::qemu::scratch::{Scratch, option_value};

/// A line that does nothing, for a few rounds of the main loop.
const IDLE_LINE: &str = "  ";
/// This waits for the requests of all disks, not only those of the empty drive that it names.
const DRAIN: &str = "qemu-io qperf aio_flush";
/// A device that cannot be added makes QEMU finish its deferred clean-ups.
const FINISH_CLEAN_UPS: &str = "device_add none";
const CLEAN_UP_HAZARD: &str = "this QEMU can end a vCPU's turn at a time of the host's, and qperf may \
    not trace it to prevent that; allow ptrace, or use one vCPU or QEMU 10.0";
/// A request that finds no idle I/O thread starts one, and that ends the vCPU's turn. Whether one is
/// idle depends on the host, so all that there may be are started at once, and kept.
const FIX_IO_THREADS: &str =
    "object_add main-loop,id=qperf-loop,thread-pool-min=4,thread-pool-max=4";
const IO_THREAD_HAZARD: &str = "QEMU may start I/O threads at times of the host's, which end a vCPU's \
    turn; remove -object main-loop from the command";
const CLOCK_HAZARD: &str = "QEMU did not show the guest's clock, so elapsed times leave out the time in \
    which all vCPUs were halted";
const SLICES_OFF: &str = "qom-set qperf-slices status off";
const SLICES_ON: &str = "qom-set qperf-slices status on";

const SILENCE_HAZARD: &str = "QEMU did not answer while the guest was held";
const DRIFT_HAZARD: &str = "a timer that does not wake the halted guest moved its clock on until the host \
    typed; have the guest stop that timer, or give it one that wakes it";
const HALT_HAZARD: &str =
    "this host does not show whether QEMU's threads sleep when the guest halts; use Linux";
const SEMIHOSTING_HAZARD: &str =
    "the guest read the host's clock, its input or a file that changes, through semihosting";
/// The pause between looks at QEMU's threads while one of them flushes a file.
const FLUSH_PAUSE: Duration = Duration::from_micros(200);

/// How the supervisor ends a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// The next is to come when the console or the marks move, or at this progress.
    Until(Option<u64>),
    /// The recording ends here.
    End,
}

/// The sockets that QEMU calls as it starts.
pub struct HoldSockets {
    pub plugin_path: PathBuf,
    monitor_path: PathBuf,
    plugin: UnixListener,
    monitor: UnixListener,
    keys: PipeReader,
    slice_micros: u64,
    follows_host: bool,
    has_semihosting: bool,
}

impl HoldSockets {
    /// `keys` is QEMU's standard input. Several vCPUs share each `slice_micros` of guest time.
    pub fn listen(
        command: &CommandLine,
        scratch: &Scratch,
        keys: PipeReader,
        slice_micros: u64,
    ) -> Result<Self, Error> {
        let listen = |name| {
            let (path, listener) = scratch.listen(name)?;
            listener.set_nonblocking(true).map_err(Error::file("listen on", &path))?;
            Ok::<_, Error>((path, listener))
        };
        let ((plugin_path, plugin), (monitor_path, monitor)) = (listen("holds")?, listen("hmp")?);
        let (follows_host, has_semihosting) =
            (!hazards(command).is_empty(), has_semihosting(command));
        Ok(Self {
            plugin_path,
            monitor_path,
            plugin,
            monitor,
            keys,
            slice_micros,
            follows_host,
            has_semihosting,
        })
    }

    pub fn qemu_arguments(&self) -> [String; 6] {
        let socket = format!("socket,id=qperf-hmp,path={}", option_value(&self.monitor_path));
        let drive = "if=none,id=qperf,driver=null-co,snapshot=off";
        ["-chardev", &socket, "-monitor", "chardev:qperf-hmp", "-drive", drive].map(String::from)
    }

    /// QEMU has called both sockets by the time that it takes commands.
    pub fn accept(self, hazards: Sender<String>) -> io::Result<Holds> {
        let accept = |listener: UnixListener| {
            let (stream, _) = listener.accept()?;
            stream.set_nonblocking(false).map(|()| stream)
        };
        Ok(Holds {
            plugin: BufReader::new(accept(self.plugin)?),
            monitor: HumanMonitor::new(accept(self.monitor)?)?,
            keys: self.keys,
            slice_micros: self.slice_micros,
            follows_host: self.follows_host,
            has_semihosting: self.has_semihosting,
            has_virtio_pmem: false,
            are_slices_on: None,
            stopped_clean_ups: None,
            clock: None,
            guest: Guest::Running,
            slept: 0,
            hazards,
        })
    }
}

pub struct Holds {
    plugin: BufReader<UnixStream>,
    monitor: HumanMonitor,
    keys: PipeReader,
    slice_micros: u64,
    /// The command has something that can wake the guest in host time.
    follows_host: bool,
    has_semihosting: bool,
    /// That device flushes its file on a thread for which no drain waits.
    has_virtio_pmem: bool,
    /// `None` with one vCPU.
    are_slices_on: Option<bool>,
    /// It keeps QEMU's clean-ups stopped for as long as there are holds.
    stopped_clean_ups: Option<Box<dyn Any>>,
    clock: Option<GuestClock>,
    guest: Guest,
    /// The progress that was granted to a sleeping guest, which the plugin does not know of.
    slept: u64,
    hazards: Sender<String>,
}

#[derive(Clone, Copy)]
enum Guest {
    Running,
    Held {
        progress: u64,
        is_halt: bool,
    },
    /// It was let go into a halt at this progress, while a later one was awaited.
    Halted {
        progress: u64,
        awaited: u64,
        halt: Halt,
    },
    /// Nothing but a key will wake it, so it is as good as held until it gets one.
    Asleep {
        progress: u64,
        has_key: bool,
        halt: Halt,
    },
}

impl Holds {
    /// Ends any look, and serves holds for this time or until the next. Says whether the plugin is still there.
    pub fn serve(&mut self, time: Duration, events: &mut Monitor) -> bool {
        self.release(Release::Until(None), events);
        let began = Instant::now();
        while self.look().is_none() {
            let Some(left) = time.checked_sub(began.elapsed()).filter(|it| !it.is_zero()) else {
                break;
            };
            let waited = self.plugin.get_ref().set_read_timeout(Some(left));
            match waited.and_then(|()| self.plugin.fill_buf().map(drop)) {
                Err(error) if is_timeout(&error) => self.notice_sleep(),
                _ => match Hold::receive(&mut self.plugin) {
                    Ok(hold) => self.take(hold, events),
                    Err(_) => return false,
                },
            }
        }
        true
    }

    /// The guest's progress and whether it is at a halt, while it is held for a look.
    pub fn look(&self) -> Option<(u64, bool)> {
        match self.guest {
            Guest::Held { progress, is_halt } => Some((progress, is_halt)),
            Guest::Asleep { progress, .. } => Some((progress, true)),
            Guest::Running | Guest::Halted { .. } => None,
        }
    }

    /// Has `write` put a key into QEMU's standard input, and says whether the guest's UART took it.
    pub fn press(&mut self, write: impl FnOnce(), events: &mut Monitor) -> bool {
        // The first key wakes a sleeping guest, so a second would race with it.
        if matches!(self.guest, Guest::Asleep { has_key: true, .. }) {
            return false;
        }
        write();
        self.run(&[IDLE_LINE], events);
        // QEMU would read a key that is left in the pipe at a time of the host's.
        if rustix::io::ioctl_fionread(&self.keys).is_ok_and(|waiting| waiting > 0) {
            return self.keys.read(&mut [0]).is_err();
        }
        if let Guest::Asleep { has_key, .. } = &mut self.guest {
            *has_key = true;
        }
        true
    }

    pub fn release(&mut self, release: Release, events: &mut Monitor) {
        let awaited = if let Release::Until(awaited) = release { awaited } else { None };
        let Some((progress, is_halt)) = self.look() else { return };
        let halted = |halt| {
            let awaited = awaited.filter(|_| is_halt)?;
            Some(Guest::Halted { progress, awaited, halt })
        };
        self.guest = match self.guest {
            Guest::Asleep { has_key: false, halt, .. } => halted(halt),
            Guest::Asleep { .. } => halted(Halt::begin()),
            _ => {
                // The slices' timer would keep QEMU busy while all vCPUs are halted.
                let may_sleep = is_halt && awaited.is_some();
                self.set_slices(release != Release::End && !may_sleep, events);
                self.reply(&match release {
                    Release::Until(_) => {
                        Reply::Until(awaited.map(|it| it.saturating_sub(self.slept)))
                    }
                    Release::End => Reply::End,
                });
                halted(Halt::begin())
            }
        }
        .unwrap_or(Guest::Running);
    }

    fn take(&mut self, hold: Hold, events: &mut Monitor) {
        self.guest = Guest::Running;
        let reply = match hold {
            Hold::Look { progress, is_halt } => {
                if is_halt && self.monitor.threads.is_none() {
                    self.warn(HALT_HAZARD);
                }
                self.guest = Guest::Held { progress: progress + self.slept, is_halt };
                return;
            }
            Hold::Identify(values) => {
                let listing = self.run(&["info registers -a"], events);
                return self.reply(&Reply::Vcpu(registers::vcpu_with(&listing, &values)));
            }
            Hold::ReadClock => return self.read_clock(events),
            Hold::Survey { bus, address } => {
                // Without an answer the plugin asks again at the next store.
                self.run_unless_resetting("info mtree -f", events).map_or(Reply::Go, |tree| {
                    self.has_virtio_pmem |= tree.contains("virtio-pmem");
                    devices::survey(&tree, bus, address)
                })
            }
            Hold::Request(Request::Work) => {
                self.run(&[DRAIN, IDLE_LINE], events);
                if let Some(threads) =
                    self.monitor.threads.as_ref().filter(|_| self.has_virtio_pmem)
                {
                    while threads.main_loop_sleeps().is_some()
                        && !threads.are_asleep()
                        && !events.is_overdue()
                    {
                        thread::sleep(FLUSH_PAUSE);
                    }
                }
                Reply::Go
            }
            Hold::Request(Request::Power) => {
                self.run_unless_resetting(IDLE_LINE, events);
                Reply::Go
            }
            Hold::HostInput => {
                if self.has_semihosting {
                    self.warn(SEMIHOSTING_HAZARD);
                }
                Reply::Go
            }
        };
        // The guest would run on for as long as the host takes to stop it.
        self.reply(if events.shutdown_reason.is_some() { &Reply::End } else { &reply });
    }

    pub fn prepare_clock(&mut self, socket: ClockSocket, events: &mut Monitor) {
        self.clock = socket.connect(events);
    }

    fn read_clock(&mut self, events: &mut Monitor) {
        let mut clock = self.clock.take();
        let micros = clock.as_mut().and_then(|it| it.read(|| drop(self.run(&[IDLE_LINE], events))));
        if micros.is_none() && events.shutdown_reason.is_none() {
            self.warn(CLOCK_HAZARD);
        }
        self.clock = clock;
        self.reply(&Reply::Clock(micros));
    }

    fn notice_sleep(&mut self) {
        let Guest::Halted { progress, awaited, ref mut halt } = self.guest else { return };
        let Some(sleep) = halt.sleep(self.monitor.threads.as_ref(), self.follows_host) else {
            return;
        };
        let halt = *halt;
        // A vCPU that has just woken and asked for a hold sleeps too.
        if rustix::io::ioctl_fionread(self.plugin.get_ref()).is_ok_and(|waiting| waiting > 0) {
            return;
        }
        if let Sleep::Drifting = sleep {
            self.warn(DRIFT_HAZARD);
        }
        self.slept += awaited.saturating_sub(progress);
        self.guest = Guest::Asleep { progress: awaited.max(progress), has_key: false, halt };
    }

    /// Under `-icount` a vCPU runs until the next timer, which can be long for one that spins on
    /// another. A network filter that is attached to nothing is a timer that the guest cannot see.
    pub fn prepare_vcpus(&mut self, qemu: u32, events: &mut Monitor) {
        let vcpus = events.call("query-cpus-fast", json!({})).unwrap_or_default();
        if vcpus.as_array().is_none_or(|vcpus| vcpus.len() < 2) {
            return;
        }
        let filter = format!(
            "object_add filter-buffer,id=qperf-slices,netdev=qperf-hub,interval={}",
            self.slice_micros
        );
        if !self.run(&[FIX_IO_THREADS], events).trim().is_empty() {
            self.warn(IO_THREAD_HAZARD);
        }
        let lines = ["netdev_add hubport,id=qperf-hub,hubid=9999", &filter, FINISH_CLEAN_UPS];
        self.run(&lines, events);
        self.are_slices_on = Some(true);
        let version = events.call("query-version", json!({})).unwrap_or_default();
        let number = |part| version["qemu"][part].as_u64().unwrap_or(0);
        if (number("major"), number("minor")) > (10, 0) {
            #[cfg(target_os = "linux")]
            if let Some(stopped) = super::clean_ups::StoppedCleanUps::stop(qemu) {
                self.stopped_clean_ups = Some(Box::new(stopped));
                return;
            }
            self.warn(CLEAN_UP_HAZARD);
        }
    }

    fn set_slices(&mut self, on: bool, events: &mut Monitor) {
        if self.are_slices_on == Some(!on) {
            self.run(&[if on { SLICES_ON } else { SLICES_OFF }], events);
            self.are_slices_on = Some(on);
        }
    }

    /// Gives no text if QEMU does not answer, as when it is shutting down.
    fn run(&mut self, lines: &[&str], events: &mut Monitor) -> String {
        self.try_run(lines, events).unwrap_or_else(|silence| {
            if silence == Silence::Blocked || events.is_overdue() {
                self.warn(SILENCE_HAZARD);
            }
            String::new()
        })
    }

    /// For a hold after a store that may have asked for a reset. That blocks the main loop until the
    /// vCPU is let go, which then stops at once and so at the same point in every run.
    fn run_unless_resetting(&mut self, line: &str, events: &mut Monitor) -> Option<String> {
        let printed = self.try_run(&[line], events).ok();
        if printed.is_none() && events.is_overdue() {
            self.warn(SILENCE_HAZARD);
        }
        printed
    }

    fn try_run(&mut self, lines: &[&str], events: &mut Monitor) -> Result<String, Silence> {
        self.monitor.run(lines, || {
            events.poll();
            events.shutdown_reason.is_some() || events.is_overdue()
        })
    }

    fn warn(&self, hazard: &str) {
        // This fails only once the run has ended.
        let _ = self.hazards.send(hazard.into());
    }

    fn reply(&self, reply: &Reply) {
        // This fails only if QEMU has ended, which the next wait reports.
        let _ = reply.send(self.plugin.get_ref());
    }
}
