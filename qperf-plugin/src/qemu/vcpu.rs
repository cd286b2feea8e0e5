//! Registers and memory of the vCPU on whose behalf QEMU is calling.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_uint};
use std::marker::PhantomData;
use std::ptr::null_mut;

use super::api::{GArray, Opaque, Registers, api};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RegisterHandle(usize);

/// The fields that every version's register descriptor starts with.
#[repr(C)]
struct Descriptor {
    handle: Opaque,
    name: *const c_char,
}

thread_local! {
    /// QEMU resizes this array, so it must come from glib.
    static SCRATCH: Cell<*mut GArray> = const { Cell::new(null_mut()) };
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in a read of the guest's memory, in which a device may end QEMU.
pub(super) fn is_reading() -> bool {
    IS_READING.get()
}

/// The vCPU of the running callback. QEMU's functions work only on that callback's thread, so this
/// type is neither `Send` nor `Sync`.
pub struct Vcpu {
    index: c_uint,
    _thread: PhantomData<*const ()>,
}

impl Vcpu {
    pub(super) fn current(index: c_uint) -> Self {
        Self { index, _thread: PhantomData }
    }

    /// The vCPU's index. In a callback from translated code, it is wrong if vCPUs share a thread.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// Every register with its name, or `None` on a QEMU that shows no registers.
    pub fn register_handles(&self) -> Option<Vec<(String, RegisterHandle)>> {
        let registers = api().registers.as_ref()?;
        // SAFETY: there is a current vCPU. The array is ours, and holds `len` descriptors.
        unsafe {
            let list = (registers.list)();
            let stride = (registers.element_size)(list) as usize;
            let handles = (0..(*list).len as usize).map(|index| {
                let descriptor = &*(*list).data.add(index * stride).cast::<Descriptor>();
                let name = CStr::from_ptr(descriptor.name).to_string_lossy().into_owned();
                (name, RegisterHandle(descriptor.handle.expose_provenance()))
            });
            let handles = handles.collect();
            (registers.free_array)(list, 1);
            Some(handles)
        }
    }

    pub fn register(&self, register: RegisterHandle) -> Option<u64> {
        let registers = api().registers.as_ref()?;
        let scratch = empty_scratch(registers);
        let mut value = [0; 8];
        // SAFETY: the handle came from QEMU, and the array holds `len` bytes afterwards.
        unsafe {
            (registers.read)(std::ptr::with_exposed_provenance_mut(register.0), scratch);
            let length = Some((*scratch).len as usize).filter(|length| (1..=8).contains(length))?;
            value[..length].copy_from_slice(std::slice::from_raw_parts((*scratch).data, length));
        }
        Some(u64::from_le_bytes(value))
    }

    /// Whether the plugin API reads the guest's memory.
    pub fn can_read() -> bool {
        api().memory.is_some()
    }

    /// Translates a virtual address. `Some(None)` if it is unmapped, and `None` on a QEMU that does
    /// not translate for plugins.
    pub fn translate(&self, address: u64) -> Option<Option<u64>> {
        let (mmu, mut physical) = (api().mmu.as_ref()?, 0);
        // SAFETY: there is a current vCPU.
        Some(unsafe { (mmu.translate)(address, &mut physical) }.then_some(physical))
    }

    /// Reads at a virtual address. A read raises no fault in the guest, but does reach devices.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let (Some(registers), Some(memory)) = (&api().registers, &api().memory) else {
            return false;
        };
        let scratch = empty_scratch(registers);
        // SAFETY: there is a current vCPU, and the array's length is checked before it is read.
        unsafe {
            IS_READING.set(true);
            let is_read = (memory.read)(address, scratch, buffer.len())
                && (*scratch).len as usize == buffer.len();
            IS_READING.set(false);
            if is_read {
                buffer.copy_from_slice(std::slice::from_raw_parts((*scratch).data, buffer.len()));
            }
            is_read
        }
    }
}

fn empty_scratch(registers: &Registers) -> *mut GArray {
    // SAFETY: the array comes from glib, and only this thread uses it.
    unsafe {
        if SCRATCH.get().is_null() {
            SCRATCH.set((registers.new_bytes)());
        }
        (registers.resize_bytes)(SCRATCH.get(), 0)
    }
}
