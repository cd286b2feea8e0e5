//! Suites that cannot be measured as they were asked for.

use qperf_ci::Target;

use super::{BY_LINES, suite};
use crate::support::Sandbox;

#[test]
fn flags_that_can_find_no_benchmark_are_refused_before_the_guest_starts() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &[]));
    for (status, flags, message) in [
        (1, &["--bench", "bench_smal"][..], "near names: bench_small"),
        (2, &["--bench-start", "x"], "needs --bench-stop"),
        (2, &["--bench-stop", "(?<nam>x)"], "the groups are name, amount, unit"),
        (2, &["--bench-stop", "("], "unclosed group"),
        (1, &["--bench-stop", "[ab]*a[ab]{30}"], "too complex"),
        (2, &["--stop-count", "3"], "name one with --stop-at"),
        (2, &["--stop-after", "3"], "write a time with its unit"),
        (1, &["--per", "call:nothing"], "no ELF has a function"),
    ] {
        sandbox.profile(status, flags).says(&[message]);
        assert!(!sandbox.path("run/qperf.bin").exists());
    }
}

#[test]
fn an_inlined_function_is_refused_and_not_left_out() {
    let sandbox = Sandbox::with(&suite(Target::Riscv64, &[]));
    sandbox.profile(1, &["--bench", "s*"]).says(&["\"spin\", which is inlined"]);
}

#[test]
fn benchmarks_that_overlap_never_stop_or_never_run_fail_the_run() {
    let misspelt = ["--bench-start", "^BEGIN", "--bench-stop", "^STOP"];
    let hooks = "-DEXTRA=qperf_bench_stop(0, \"\")";
    for (macros, flags, message) in [
        (
            "-DBOOT=1",
            &["--bench", "send", "--bench", "bench_*"][..],
            "\"send\" had not stopped when the benchmark \"bench_small\" started",
        ),
        (
            "-DEXTRA=odd_endless()",
            &["--bench", "odd_*"],
            "\"odd_endless\" started and never stopped",
        ),
        (
            "-DBOOT=1",
            &["--bench", "bench_extra"],
            "no function that matches --bench bench_extra was called",
        ),
        ("-DBOOT=1", &["--per", "bits"], "--per bits has nothing to divide the run by"),
        ("-DLINES", &misspelt, "no console line matched --bench-start '^BEGIN'"),
        (
            "-DLINES",
            &[BY_LINES[0], BY_LINES[1], "--bench-stop", "^END"],
            "\"small\" had not stopped when it started again",
        ),
        ("-DHOOKS", &["--bench", "bench_*"], "cannot overlap"),
        (hooks, &[], "stopped a benchmark that had not started"),
        ("-DEXTRA=for (;;) bench_extra(1)", &["--bench", "bench_extra"], "more than 99,999 runs"),
    ] {
        Sandbox::with(&suite(Target::Riscv64, &[macros])).profile(4, flags).says(&[message]);
    }
}

#[test]
fn lines_that_come_in_one_write_after_the_work_are_refused() {
    let sandbox = Sandbox::with(
        &qperf_ci::guests::Build::new(Target::Riscv64, "phases.c").flags(&["-DSEMIHOSTED"]),
    );
    let flags = ["--qemu-arg=-semihosting", "--bench-start", "G is", "--bench-stop", "not it"];
    sandbox.profile(4, &flags).says(&["in one write to the console"]);
}
