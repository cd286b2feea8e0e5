//! Outside QEMU, the hooks change nothing.

use std::hint::black_box;

use qperf_guest_hooks::{mark, workload_start, workload_stop};

#[test]
fn a_computation_is_the_same_with_hooks_in_it() {
    let name = String::from("round");
    let mut sum = 0;
    workload_start();
    for number in 1..=black_box(100_u64) {
        mark(&name);
        sum += number;
        mark("");
    }
    workload_stop();
    assert_eq!((sum, name.as_str()), (5050, "round"));
}
