//! Errors for a QEMU that cannot be used, that did not start, or whose disk I/O failed.

use std::io;
use std::path::PathBuf;

const GET_QEMU: &str = "install your system's QEMU (that of Debian 12, Ubuntu 24.04 or any later release \
                        works), or name one with --qemu";

#[derive(Debug, thiserror::Error)]
pub enum QemuError {
    #[error("{0} was not found\n  {GET_QEMU}")]
    NotFound(String),

    #[error("cannot run {program}: {reason}")]
    CannotRun { program: String, reason: io::Error },

    #[error("{0} is not a QEMU system emulator\n  start the command with a qemu-system-* program")]
    NotQemu(String),

    #[error("{program} is QEMU {version}, and qperf needs at least {}.{}\n  {GET_QEMU}", oldest.0, oldest.1)]
    TooOld { program: String, version: String, oldest: (u32, u32) },

    #[error(
        "{0} was built without plugin support\n  install the package qemu-system of Debian or \
         Ubuntu, or configure your own with --enable-plugins; then \
         name it with --qemu, which also replaces the QEMU that a launcher starts"
    )]
    NoPlugins(String),

    #[error(
        "{program} could not load the plugin: {said}\n  if the temporary folder is mounted noexec, \
         set TMPDIR to one that is not"
    )]
    PluginNotLoaded { program: String, said: String },

    #[error(
        "the QEMU command asks for {0}, which runs the guest where no plugin can see it\n  remove \
         -enable-kvm or the accel option, and use `-cpu max` in place of `-cpu host`"
    )]
    Accelerator(String),

    #[error(
        "QEMU {0} can hang if a plugin watches every access of an x86 guest, as the events of the cache \
         model need\n  use QEMU 9.2 or newer, or leave those events out"
    )]
    HangsWithCaches(String),

    #[error(
        "QEMU {0} does not show a plugin every value of the stack pointer\n  use QEMU 9.0 or newer, or drop --memory"
    )]
    HidesStackPointer(String),

    #[error("with -daemonize, QEMU would outlive qperf; remove that option")]
    Daemonize,

    #[error("QEMU did not start the guest: {said}\n  command: {command}")]
    DidNotStart { said: String, command: String },

    #[error(
        "the disk that holds {} is full, and the guest's writes go there under --deterministic\n  free \
         some space, or set TMPDIR to a folder on another disk",
        .0.display()
    )]
    OverlayDiskFull(PathBuf),

    #[error("the disk that holds the guest's disk image is full; free some space")]
    ImageDiskFull,

    #[error(
        "a request to the guest's disk failed on the host: {0}\n  check the image and the disk that \
         holds TMPDIR, and that the guest writes to no read-only disk"
    )]
    DiskFault(String),

    #[error("cannot wait for the QEMU process: {0}")]
    Lost(io::Error),

    /// `doctor` has printed the cause.
    #[error("qperf cannot record until the failure above is fixed")]
    FailedCheckup,
}
