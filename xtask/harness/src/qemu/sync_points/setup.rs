//! Adds to QEMU's command what sync points need, and makes their server once QEMU has started.

use std::io::PipeReader;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::Sender;

use qperf_format::link::Connection;

use super::clock::ClockSocket;
use super::control::Control;
use super::server::SyncServer;
use crate::error::Error;
use crate::qemu::CommandLine;
use crate::qemu::hazards::{has_semihosting, hazards};
use crate::qemu::human_monitor::HumanMonitor;
use crate::qemu::monitor::Monitor;
use crate::qemu::scratch::{Scratch, option_value};

pub struct SyncSetup {
    /// The arguments to add to QEMU's command.
    pub qemu_arguments: Vec<String>,
    monitor: UnixListener,
    clock: Option<ClockSocket>,
    keys: PipeReader,
    slice_micros: u64,
    follows_host: bool,
    has_semihosting: bool,
}

impl SyncSetup {
    /// `keys` is QEMU's standard input. Several vCPUs share each `slice_micros` of guest time.
    pub fn new(
        command: &CommandLine,
        scratch: &Scratch,
        keys: PipeReader,
        slice_micros: u64,
        reads_clock: bool,
    ) -> Result<Self, Error> {
        let (path, monitor) = scratch.listen("hmp")?;
        monitor.set_nonblocking(true).map_err(Error::file("listen on", &path))?;
        let clock = reads_clock.then(|| ClockSocket::listen(scratch)).transpose()?;
        let socket = format!("socket,id=qperf-hmp,path={}", option_value(&path));
        // The command that drains all disks must name a drive, so there is an empty one for it.
        let drive = "if=none,id=qperf,driver=null-co,snapshot=off";
        let own = ["-chardev", &socket, "-monitor", "chardev:qperf-hmp", "-drive", drive];
        let for_clock = clock.iter().flat_map(ClockSocket::qemu_arguments);
        Ok(Self {
            qemu_arguments: own.map(String::from).into_iter().chain(for_clock).collect(),
            monitor,
            clock,
            keys,
            slice_micros,
            follows_host: !hazards(command).is_empty(),
            has_semihosting: has_semihosting(command),
        })
    }

    /// Called once QMP is ready, by when QEMU has connected to every socket. `qemu` is its process id.
    pub fn into_server(
        self,
        plugin: Connection,
        qemu: u32,
        qmp: &mut Monitor,
        hazards: Sender<String>,
    ) -> Option<SyncServer> {
        let (stream, _) = self.monitor.accept().ok()?;
        stream.set_nonblocking(false).ok()?;
        let monitor = HumanMonitor::new(stream).ok()?;
        let clock = self.clock.and_then(|socket| socket.connect(qmp));
        let mut control = Control::new(monitor, clock, hazards);
        control.prepare_vcpus(qemu, self.slice_micros, qmp);
        Some(SyncServer::new(plugin, control, self.keys, self.follows_host, self.has_semihosting))
    }
}
