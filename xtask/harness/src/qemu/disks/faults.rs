//! Ends a run in which a disk request failed on the host. Otherwise QEMU would pause the guest forever,
//! or hand it an I/O error that has nothing to do with the guest.

use std::{fs, io};

use qperf_analyzer::internal::text::printable;

use crate::error::QemuError;
use crate::qemu::monitor::DiskFault;
use crate::qemu::scratch::Scratch;

/// More bytes than any one write to an overlay needs. With this much free, no write ran out of space.
const ENOUGH_BYTES: u64 = 256 << 10;

/// Fails if a request did. `overlays` is the folder for the disk writes of a deterministic run.
pub fn check_disks(
    overlays: Option<&Scratch>,
    fault: Option<&DiskFault>,
    has_ended: bool,
) -> Result<(), QemuError> {
    let is_full = fault.is_some_and(|fault| fault.is_full);
    let Some(scratch) = overlays else {
        return if is_full { Err(QemuError::ImageDiskFull) } else { Ok(()) };
    };
    // QEMU reports no errors for NVMe, SD or flash, and free space ignores quotas. So try a write.
    let may_have_failed = has_ended || fault.is_some() || seems_full(scratch);
    if is_full || may_have_failed && write_trial(scratch).is_err() {
        let folder = scratch.path().parent().unwrap_or(scratch.path());
        return Err(QemuError::OverlayDiskFull(folder.into()));
    }
    fault.map_or(Ok(()), |fault| Err(QemuError::DiskFault(printable(&fault.reason).into())))
}

fn seems_full(scratch: &Scratch) -> bool {
    // Some file systems report no size at all.
    let disk = rustix::fs::statvfs(scratch.path()).ok().filter(|disk| disk.f_blocks > 0);
    disk.is_some_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < ENOUGH_BYTES)
}

fn write_trial(scratch: &Scratch) -> io::Result<()> {
    let path = scratch.path().join("trial");
    fs::write(&path, vec![1; ENOUGH_BYTES as usize]).and(fs::remove_file(&path))
}
