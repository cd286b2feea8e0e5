//! Ends a run in which the host could not do what the guest asked of a disk. QEMU would pause the
//! guest for good, or hand it an error that is not in its own disk.

use std::{fs, io};

use qperf_analyzer::internal::text::printable;

use crate::error::QemuError;
use crate::qemu::monitor::DiskFault;
use crate::qemu::scratch::Scratch;

/// No single write to an overlay is this large, so a write that found no room leaves less free.
const ROOM: u64 = 256 << 10;

/// `overlays` is the folder that takes the guest's writes, if the run is deterministic and has disks.
pub fn check_disks(
    overlays: Option<&Scratch>,
    fault: Option<&DiskFault>,
    has_ended: bool,
) -> Result<(), QemuError> {
    let is_full = fault.is_some_and(|fault| fault.is_full);
    let Some(scratch) = overlays else {
        return if is_full { Err(QemuError::ImageDiskFull) } else { Ok(()) };
    };
    // QEMU reports no error of NVMe, SD or flash. Free space shows no quota, but a trial write does.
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
    disk.is_some_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < ROOM)
}

fn write_trial(scratch: &Scratch) -> io::Result<()> {
    let path = scratch.path().join("trial");
    fs::write(&path, vec![1; ROOM as usize]).and(fs::remove_file(&path))
}
