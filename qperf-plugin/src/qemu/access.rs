//! A load or a store that the guest has just made.

use std::borrow::Cow;
use std::ffi::CStr;

use qperf_format::arch::Access;

use super::api::{Opaque, api};

/// This value lives only within the callback for the access.
pub struct MemoryAccess {
    pub(super) info: u32,
    /// The virtual address.
    pub address: u64,
}

/// The RAM or device that an access reached. QEMU has one handle for each thread, so asking for
/// another target overwrites this one.
pub struct Target<'access> {
    handle: Opaque,
    _access: &'access MemoryAccess,
}

impl MemoryAccess {
    pub const MOST_BYTES: u64 = 16;

    pub fn bytes(&self) -> u64 {
        // SAFETY: this only decodes the number.
        1 << unsafe { (api().core.size_shift)(self.info) }
    }

    pub fn kind(&self) -> Access {
        // SAFETY: as above.
        if unsafe { (api().core.is_store)(self.info) } { Access::Store } else { Access::Load }
    }

    /// The lowest byte of what was loaded or stored, on a QEMU that shows it.
    pub fn low_byte(&self) -> Option<u8> {
        // SAFETY: the access has just been made, and its value has at least one byte.
        unsafe {
            Some((api().memory.as_ref()?.value)(self.info).bytes.as_ptr().cast::<u8>().read())
        }
    }

    /// The target of the access's byte at `address`. `None` in a page whose parts are protected
    /// differently, as by an MPU. QEMU then also writes a complaint to its log, every time.
    #[inline]
    pub fn target_at(&self, address: u64) -> Option<Target<'_>> {
        // SAFETY: the access has just been made, which is when this function works.
        let handle = unsafe { (api().core.target_of)(self.info, address) };
        (!handle.is_null()).then_some(Target { handle, _access: self })
    }

    #[inline]
    pub fn device(&self) -> Option<Target<'_>> {
        self.target_at(self.address).filter(Target::is_device)
    }
}

impl Target<'_> {
    #[inline]
    pub fn is_device(&self) -> bool {
        // SAFETY: the handle is valid throughout the callback.
        unsafe { (api().core.is_device)(self.handle) }
    }

    #[inline]
    pub fn physical_address(&self) -> u64 {
        // SAFETY: as above.
        unsafe { (api().core.physical_address)(self.handle) }
    }

    pub fn device_name(&self) -> Cow<'static, str> {
        // SAFETY: as above. QEMU interns the name.
        unsafe { CStr::from_ptr((api().core.device_name)(self.handle)).to_string_lossy() }
    }
}
