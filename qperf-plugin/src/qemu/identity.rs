//! Tells vCPUs apart in every block, even where they share a thread and QEMU gives a wrong index.
//!
//! Translated code keeps the address of its vCPU's state in one host register, which QEMU calls
//! `TCG_AREG0`. That address is only compared here, and never followed.

use std::ffi::c_uint;

use super::api::Opaque;
use super::callback::guarded;
use super::vcpu::Vcpu;

/// A value that differs between vCPUs, and is the same in all the callbacks of one vCPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Identity(usize);

impl Identity {
    /// On other hosts, all vCPUs have the same identity.
    pub const IS_KNOWN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
}

/// Runs when the guest reaches an instruction, and is told which vCPU has reached it.
pub trait IdentifiedCallback: Send + Sync + 'static {
    fn run(&self, vcpu: &Vcpu, identity: Identity);
}

extern "C" fn run<C: IdentifiedCallback>(index: c_uint, callback: Opaque, identity: Identity) {
    // SAFETY: `retain` made this pointer from a `C`, which lives as long as the running block.
    let callback = unsafe { &*callback.cast::<C>() };
    guarded(|| callback.run(&Vcpu::current(index), identity));
}

/// Adds the register as a third argument, before any compiled code can overwrite the register.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub(super) extern "C" fn identify<C: IdentifiedCallback>(_: c_uint, _: Opaque) {
    std::arch::naked_asm!("mov rdx, rbp", "jmp {}", sym run::<C>)
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub(super) extern "C" fn identify<C: IdentifiedCallback>(_: c_uint, _: Opaque) {
    std::arch::naked_asm!("mov x2, x19", "b {}", sym run::<C>)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) extern "C" fn identify<C: IdentifiedCallback>(index: c_uint, callback: Opaque) {
    run::<C>(index, callback, Identity::default());
}
