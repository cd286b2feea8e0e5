//! Shows the harness that a vCPU's thread waits inside the plugin. The harness reads the states of
//! QEMU's threads, and would otherwise mistake a sleeping one for a halted guest.

/// Runs `wait` under the thread name that the harness looks for.
#[cfg(target_os = "linux")]
pub fn visibly<T>(wait: impl FnOnce() -> T) -> T {
    use std::ffi::c_int;

    use qperf_format::link::WAITING_THREAD;

    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }
    const SET_NAME: c_int = 15;
    const GET_NAME: c_int = 16;

    let mut name = [0_u8; 16];
    // SAFETY: a thread's name has at most 16 bytes, with its NUL.
    unsafe {
        prctl(GET_NAME, name.as_mut_ptr());
        prctl(SET_NAME, WAITING_THREAD.as_ptr());
    }
    let result = wait();
    // SAFETY: the name ends in a NUL.
    unsafe { prctl(SET_NAME, name.as_ptr()) };
    result
}

/// Only on Linux does the harness look at threads.
#[cfg(not(target_os = "linux"))]
pub fn visibly<T>(wait: impl FnOnce() -> T) -> T {
    wait()
}
