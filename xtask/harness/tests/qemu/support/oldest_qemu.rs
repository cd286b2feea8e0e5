//! Runs a test that was written for the QEMU on `PATH` on the oldest release instead.

use std::cell::RefCell;
use std::env;
use std::ffi::OsString;

use qperf_ci::{QemuRelease, Target, write_executable};
use tempfile::TempDir;

use super::{text, tools};

/// The other architectures share their code for old releases with one of these, or have a test of their own.
const TARGETS: [Target; 4] = [Target::Riscv64, Target::Aarch64, Target::X86_64, Target::CortexM];
/// The guests' timers tick every 20 µs, which on this release starves a vCPU under `-icount`. These options
/// are the manual's cure.
pub const SHORT_SLICES: &str =
    "-netdev hubport,id=slices,hubid=1 -object filter-buffer,id=slices,netdev=slices,interval=4";

thread_local!(static PROGRAMS: RefCell<Option<TempDir>> = const { RefCell::new(None) });

/// From now on, the sandboxes of this test's thread find QEMU 7.2 on `PATH`.
pub fn use_oldest_qemu() {
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for target in TARGETS {
        let qemu = text(&tools().qemu_release(QemuRelease::V7_2, target).unwrap());
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in *-smp*-icount*) set -- \"$@\" {SHORT_SLICES}; esac\nexec '{qemu}' \"$@\"\n"
        );
        write_executable(&folder.path().join(target.qemu_program()), script).unwrap();
    }
    PROGRAMS.set(Some(folder));
}

/// Those of the targets that this test's QEMU is tried on.
pub fn tested(targets: impl IntoIterator<Item = Target>) -> impl Iterator<Item = Target> {
    targets.into_iter().filter(|it| TARGETS.contains(it) || PROGRAMS.with_borrow(Option::is_none))
}

/// The `PATH` for this test's programs, if it is not the usual one.
pub(super) fn path() -> Option<OsString> {
    let first = PROGRAMS.with_borrow(|folder| Some(folder.as_ref()?.path().to_owned()))?;
    env::join_paths([first].into_iter().chain(env::split_paths(&env::var_os("PATH")?))).ok()
}
