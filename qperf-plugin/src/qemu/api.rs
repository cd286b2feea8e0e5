//! QEMU's and glib's functions, looked up at run time so that one build loads into any version.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

pub type Opaque = *mut c_void;
pub type ExecCallback = extern "C" fn(c_uint, Opaque);
pub type AccessFunction = extern "C" fn(c_uint, u32, u64, Opaque);

/// The public part of a `GArray` or `GByteArray`.
#[repr(C)]
pub struct GArray {
    pub data: *mut u8,
    pub len: c_uint,
}

/// One counter of a scoreboard: QEMU's `qemu_plugin_u64`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    pub(super) scoreboard: usize,
    pub(super) offset: usize,
}

/// QEMU's `qemu_plugin_mem_value`. Only as many bytes are set as were loaded or stored.
#[repr(C)]
pub struct AccessValue {
    width: c_int,
    pub bytes: [MaybeUninit<u64>; 2],
}

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Opaque;
    fn dlsym(library: Opaque, name: *const c_char) -> Opaque;
}

/// # Safety
/// `F` must be the type of a pointer to the function with this name.
pub unsafe fn find<F: Copy>(name: &CStr) -> Option<F> {
    const RTLD_LAZY: c_int = 1;
    // SAFETY: a null path opens the running program, and the caller vouches for `F`.
    unsafe {
        let address = dlsym(dlopen(std::ptr::null(), RTLD_LAZY), name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Declares a struct of function pointers. Its `find` gives `None` unless QEMU has all of them.
macro_rules! functions {
    ($(#[$doc:meta])* $group:ident { $($field:ident = $name:literal: fn($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        $(#[$doc])*
        pub struct $group {
            $(pub $field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $group {
            fn find() -> Option<Self> {
                // SAFETY: each type is that of the function in QEMU's or glib's header.
                unsafe { Some(Self { $($field: find($name)?,)* }) }
            }
        }
    };
}

functions! {
    /// What every version of the API has. The `on_` functions gained their last argument in version
    /// 7, and earlier ones ignore it. Their callbacks are untyped, as signatures differ by version.
    Core {
        on_vcpu_init = c"qemu_plugin_register_vcpu_init_cb": fn(u64, *const (), Opaque);
        on_translate = c"qemu_plugin_register_vcpu_tb_trans_cb": fn(u64, *const (), Opaque);
        on_flush = c"qemu_plugin_register_flush_cb": fn(u64, *const (), Opaque);
        on_exit = c"qemu_plugin_register_atexit_cb": fn(u64, *const (), Opaque);
        reset = c"qemu_plugin_reset": fn(u64, *const (), Opaque);
        on_resume = c"qemu_plugin_register_vcpu_resume_cb": fn(u64, *const (), Opaque);
        block_length = c"qemu_plugin_tb_n_insns": fn(Opaque) -> usize;
        instruction = c"qemu_plugin_tb_get_insn": fn(Opaque, usize) -> Opaque;
        address = c"qemu_plugin_insn_vaddr": fn(Opaque) -> u64;
        size = c"qemu_plugin_insn_size": fn(Opaque) -> usize;
        host_address = c"qemu_plugin_insn_haddr": fn(Opaque) -> *const u8;
        // Up to version 2 this returns the bytes; from 3 it copies them and returns their number.
        data = c"qemu_plugin_insn_data": fn(Opaque, *mut u8, usize) -> *const u8;
        call = c"qemu_plugin_register_vcpu_insn_exec_cb": fn(Opaque, ExecCallback, c_int, Opaque);
        call_at_start = c"qemu_plugin_register_vcpu_tb_exec_cb": fn(Opaque, ExecCallback, c_int, Opaque);
        call_per_access = c"qemu_plugin_register_vcpu_mem_cb":
            fn(Opaque, AccessFunction, c_int, c_int, Opaque);
        size_shift = c"qemu_plugin_mem_size_shift": fn(u32) -> c_uint;
        is_store = c"qemu_plugin_mem_is_store": fn(u32) -> bool;
        target_of = c"qemu_plugin_get_hwaddr": fn(u32, u64) -> Opaque;
        is_device = c"qemu_plugin_hwaddr_is_io": fn(Opaque) -> bool;
        device_name = c"qemu_plugin_hwaddr_device_name": fn(Opaque) -> *const c_char;
        physical_address = c"qemu_plugin_hwaddr_phys_addr": fn(Opaque) -> u64;
    }
}

functions! {
    /// Access to registers, from version 2.
    Registers {
        list = c"qemu_plugin_get_registers": fn() -> *mut GArray;
        // The return type changed in version 6, so callers check the array's length instead.
        read = c"qemu_plugin_read_register": fn(Opaque, *mut GArray);
        element_size = c"g_array_get_element_size": fn(*mut GArray) -> c_uint;
        free_array = c"g_array_free": fn(*mut GArray, c_int) -> Opaque;
        new_bytes = c"g_byte_array_new": fn() -> *mut GArray;
        resize_bytes = c"g_byte_array_set_size": fn(*mut GArray, c_uint) -> *mut GArray;
    }
}

functions! {
    /// Counters and tests that QEMU compiles into translated code, from version 3.
    Inline {
        new_scoreboard = c"qemu_plugin_scoreboard_new": fn(usize) -> Opaque;
        get = c"qemu_plugin_u64_get": fn(Slot, c_uint) -> u64;
        set = c"qemu_plugin_u64_set": fn(Slot, c_uint, u64);
        row = c"qemu_plugin_scoreboard_find": fn(Opaque, c_uint) -> Opaque;
        operate = c"qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu":
            fn(Opaque, c_int, Slot, u64);
        operate_at_start = c"qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu":
            fn(Opaque, c_int, Slot, u64);
        operate_per_access = c"qemu_plugin_register_vcpu_mem_inline_per_vcpu":
            fn(Opaque, c_int, c_int, Slot, u64);
        call_if = c"qemu_plugin_register_vcpu_insn_exec_cond_cb":
            fn(Opaque, ExecCallback, c_int, c_int, Slot, u64, Opaque);
        call_if_at_start = c"qemu_plugin_register_vcpu_tb_exec_cond_cb":
            fn(Opaque, ExecCallback, c_int, c_int, Slot, u64, Opaque);
    }
}

functions! {
    /// An addition to one counter for all vCPUs, which only version 1 compiles into translated code.
    Shared {
        add = c"qemu_plugin_register_vcpu_insn_exec_inline": fn(Opaque, c_int, *mut u64, u64);
    }
}

functions! {
    /// Access to the guest's memory, from version 4.
    Memory {
        read = c"qemu_plugin_read_memory_vaddr": fn(u64, *mut GArray, usize) -> bool;
        value = c"qemu_plugin_mem_get_value": fn(u32) -> AccessValue;
    }
}

functions! {
    /// The vCPU's address translation, from version 5.
    Mmu {
        translate = c"qemu_plugin_translate_vaddr": fn(u64, *mut u64) -> bool;
    }
}

pub struct Api {
    pub version: u32,
    pub core: Core,
    pub registers: Option<Registers>,
    pub inline: Option<Inline>,
    pub shared: Option<Shared>,
    pub memory: Option<Memory>,
    pub mmu: Option<Mmu>,
}

static API: OnceLock<Api> = OnceLock::new();

pub fn load(version: u32) -> Option<&'static Api> {
    let (registers, inline, memory) = (Registers::find(), Inline::find(), Memory::find());
    let (shared, mmu) = (Shared::find(), Mmu::find());
    let api = Api { version, core: Core::find()?, registers, inline, shared, memory, mmu };
    Some(API.get_or_init(|| api))
}

pub fn api() -> &'static Api {
    API.get().expect("QEMU installs the plugin before it calls it")
}

pub fn inline() -> &'static Inline {
    api().inline.as_ref().expect("a slot comes from a scoreboard, which needs these functions")
}
