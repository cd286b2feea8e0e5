//! Tells the harness of a semihosting call whose result differs from run to run, such as one that
//! reads the host's clock. The harness then warns that the run may not repeat.

use qperf_format::arch::Arch;
use qperf_format::link::SyncPoint;

use crate::guest::Machine;
use crate::link::SyncChannel;
use crate::qemu::Vcpu;
use crate::sampling::Samplers;

const OPEN: u64 = 1;
/// `SYS_READC`, `SYS_CLOCK`, `SYS_TIME`, `SYS_SYSTEM` and `SYS_ELAPSED`.
const VARYING: [u64; 5] = [7, 0x10, 0x11, 0x12, 0x30];
/// The modes `r+` and `a+`, in which a run reads what the previous run wrote.
const UPDATING: [u64; 4] = [2, 3, 10, 11];

/// Called before each semihosting call.
pub fn check(samplers: &Samplers, harness: &SyncChannel, vcpu: &Vcpu) {
    let arch = samplers.guest.arch;
    if samplers.with(vcpu, |sampler| varies(arch, &sampler.machine(vcpu))) == Some(true) {
        harness.sync(&SyncPoint::HostInput);
    }
}

/// Whether the call that the guest is about to make has a varying result. Reading an ordinary file
/// does not, since that file is an input like the kernel itself.
fn varies(arch: &Arch, machine: &impl Machine) -> Option<bool> {
    let operation = machine.argument(arch, 0)?;
    if operation != OPEN {
        return Some(VARYING.contains(&operation));
    }
    let (block, mut start) = (machine.argument(arch, 1)?, [0; 5]);
    let mode = machine.word(arch, block.wrapping_add(arch.word.into()))?;
    machine.read_across_pages(arch, machine.word(arch, block)?, &mut start);
    // A name that starts with a colon is the console's, or another file that QEMU emulates.
    let is_updated = UPDATING.contains(&mode) && start[0] != b':';
    Some(is_updated || mode < 2 && [b"/dev/", b"/proc", b"/sys/"].contains(&&start))
}
