//! Takes the place of `signature.rs` on architectures that qperf does not profile.

pub fn qperf_workload_start() {}

pub fn qperf_workload_stop() {}

pub fn qperf_mark_bytes(_name: *const u8, _length: usize) {}

pub fn qperf_task_switch_bytes(_id: usize, _name: *const u8, _length: usize) {}

pub fn qperf_count_bytes(_name: *const u8, _length: usize, _amount: usize) {}

pub fn qperf_bench_start_bytes(_name: *const u8, _length: usize) {}

pub fn qperf_bench_stop_bytes(_unit: *const u8, _length: usize, _amount: usize) {}
