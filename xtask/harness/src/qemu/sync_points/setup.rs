//! Adds to QEMU's command the sockets and the drive that [sync points](super) need.

use std::io::PipeReader;
use std::os::unix::net::UnixListener;

use super::clock::ClockSocket;
use crate::error::Error;
use crate::qemu::hazards::{has_semihosting, hazards};
use crate::qemu::{CommandLine, Scratch};

/// What the server of sync points needs once QEMU has started.
pub struct SyncSetup {
    pub monitor: UnixListener,
    pub clock: Option<ClockSocket>,
    /// The reading end of QEMU's standard input.
    pub keys: PipeReader,
    /// The guest time in which each vCPU gets one time slice.
    pub slice_micros: u64,
    /// Whether the command has a device or a clock that can wake the guest in host time.
    pub follows_host: bool,
    pub has_semihosting: bool,
}

impl SyncSetup {
    pub fn new(
        command: &mut CommandLine,
        scratch: &Scratch,
        keys: PipeReader,
        slice_micros: u64,
        reads_clock: bool,
    ) -> Result<Self, Error> {
        let follows_host = !hazards(command).is_empty();
        let has_semihosting = has_semihosting(command);
        let monitor = scratch.listen("hmp")?;
        command.add(&["-chardev", &scratch.chardev("hmp"), "-monitor", "chardev:qperf-hmp"]);
        // The command that drains all disks must name a drive, so there is an empty one for it.
        command.add(&["-drive", "if=none,id=qperf,driver=null-co,snapshot=off"]);
        let clock = reads_clock.then(|| ClockSocket::attach(command, scratch)).transpose()?;
        Ok(Self { monitor, clock, keys, slice_micros, follows_host, has_semihosting })
    }
}
