//! The library that a launcher gets in `LD_PRELOAD`. It is loaded into every program that the launcher
//! starts, and replaces one that is QEMU with qperf's stand-in, however QEMU's path was found.
//!
//! The library needs no `std` and no version of the C library, since a toolchain may bring its own.
//! The build script compiles it. Cargo knows it as an example, only so that it is linted.

#![cfg(target_os = "linux")]
#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_ulong};

/// The entry of the auxiliary vector with the path that was executed. For a script it is the script's.
const AT_EXECFN: c_ulong = 31;
/// A script's path follows its interpreter, and at most one argument of that.
const LAST_PLACE_OF_SCRIPT: usize = 2;

unsafe extern "C" {
    fn getauxval(kind: c_ulong) -> *const c_char;
    fn getenv(name: *const c_char) -> *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, replaces: c_int) -> c_int;
    fn execv(path: *const c_char, arguments: *const *const c_char) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = divert;

/// # Safety
/// The arguments must be those of `main`, which glibc passes to constructors too.
unsafe extern "C" fn divert(count: c_int, arguments: *const *const c_char) {
    // SAFETY: each pointer is null or a C string, and no other thread uses the environment yet.
    unsafe {
        let (stand_in, program) = (getenv(c"QPERF_STAND_IN".as_ptr()), getauxval(AT_EXECFN));
        if stand_in.is_null() || program.is_null() || !is_qemu(CStr::from_ptr(program)) {
            return;
        }
        let is_program =
            |&at: &usize| CStr::from_ptr(*arguments.add(at)) == CStr::from_ptr(program);
        let first = (0..count as usize).take(LAST_PLACE_OF_SCRIPT + 1).find(is_program);
        setenv(c"QPERF_PROGRAM".as_ptr(), program, 1);
        execv(stand_in, arguments.add(first.unwrap_or(0)));
    }
}

fn is_qemu(path: &CStr) -> bool {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    name.starts_with(b"qemu-system-") || name == b"qemu-kvm"
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
