//! Lets a kernel or firmware tell qperf where its workload starts and stops, to the instruction.
//!
//! ```
//! # fn fill_cache() {}
//! # fn run_queries() {}
//! qperf_guest_hooks::workload_start();
//! fill_cache();
//! qperf_guest_hooks::mark("cache is warm");
//! run_queries();
//! qperf_guest_hooks::workload_stop();
//! ```
//!
//! Each hook is a function with just a no-op and a return. qperf recognizes the no-op, so it needs
//! no symbols, and the same build runs unchanged on hardware, at any privilege level.
//!
//! The hooks work on RISC-V, Arm, x86 and LoongArch64, and are empty elsewhere.
//! `include/qperf.h` has them for C and C++.

#![no_std]

#[cfg_attr(
    not(any(
        target_arch = "riscv32",
        target_arch = "riscv64",
        target_arch = "aarch64",
        target_arch = "x86_64",
        target_arch = "x86",
        target_arch = "loongarch64",
        target_arch = "arm",
    )),
    path = "unsupported.rs"
)]
mod signature;

/// Starts the workload. What ran before is the boot phase.
#[inline(always)]
pub fn workload_start() {
    signature::qperf_workload_start();
}

/// Stops the workload. What runs afterwards is the post phase.
#[inline(always)]
pub fn workload_stop() {
    signature::qperf_workload_stop();
}

/// Names this moment of the run.
#[inline(always)]
pub fn mark(name: &str) {
    signature::qperf_mark_bytes(name.as_ptr(), name.len());
}

/// Says that this CPU runs the given task from now on, for `--group-by task` and `--task`.
#[inline(always)]
pub fn task_switch(id: usize, name: &str) {
    signature::qperf_task_switch_bytes(id, name.as_ptr(), name.len());
}

/// Adds to a counter, whose total goes into the run's report.
#[inline(always)]
pub fn count(name: &str, amount: usize) {
    signature::qperf_count_bytes(name.as_ptr(), name.len(), amount);
}

/// Starts a run of the benchmark with this name.
#[inline(always)]
pub fn bench_start(name: &str) {
    signature::qperf_bench_start_bytes(name.as_ptr(), name.len());
}

/// Stops the benchmark, which has handled `amount` of `unit`, such as 1024 of `"byte"`. With an amount
/// of zero, its cost is given for one run.
#[inline(always)]
pub fn bench_stop(amount: usize, unit: &str) {
    signature::qperf_bench_stop_bytes(unit.as_ptr(), unit.len(), amount);
}
