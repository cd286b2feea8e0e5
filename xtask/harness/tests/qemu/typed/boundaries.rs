//! Where the phases of a typed run begin and end, and how exactly.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{Shell, WORK};
use crate::support::{Sandbox, assert_near};

const MARKERS: [&str; 4] = ["--start-marker", "BEGIN", "--stop-marker", "END"];

/// The workload must hold exactly this many whole calls of `work`, and at most `rest` other
/// instructions outside the timer's ticks.
#[track_caller]
fn assert_counted(sandbox: &Sandbox, calls: u64, rest: u64) {
    let mut counts = sandbox.hotspots("workload", "own");
    counts.retain(|name, _| !["trap_entry", "on_tick"].contains(&name.as_str()));
    let work = counts.get("work").copied().unwrap_or(0);
    assert_near(work as f64, calls as f64 * WORK, 1000.0, "counted in work");
    assert!(counts.values().sum::<u64>() - work <= rest, "{counts:?}");
}

#[test]
fn a_typed_command_is_counted_exactly_however_many_prompts_came_before() {
    for macros in [&[][..], &["-DREDRAWS"], &["-DHALTS"]] {
        Shell::both_ways(macros, |shell| {
            shell.profile(0, &["--exact", "--setup", "prompts", "--workload", "bench 1 2"]);
            assert_counted(&shell.sandbox, 3, 2000);
        });
    }
}

#[test]
fn at_a_shell_that_echoes_no_newline_the_workload_starts_at_enter() {
    for macros in [["-DSILENT"], ["-DBARE_RETURN"]] {
        Shell::both_ways(&macros, |shell| {
            shell.profile(0, &["--exact", "--workload", "marked 1"]);
            // In host time, the guest polls until the key has crossed QEMU.
            assert_counted(
                &shell.sandbox,
                3,
                if shell.timing.is_empty() { u64::MAX } else { 2000 },
            );
            shell.profile(0, &[&MARKERS[..], &["--workload", "marked 1"]].concat());
            assert_eq!(shell.works("workload"), 2);
        });
    }
}

#[test]
fn markers_and_hooks_of_a_setup_command_are_part_of_boot() {
    Shell::both_ways(&[], |shell| {
        for (cuts, command) in [(&MARKERS[..], "marked"), (&[], "hooked")] {
            let workload = format!("{command} 1 2");
            shell.profile(
                0,
                &[cuts, &["--exact", "--setup", command, "--workload", &workload]].concat(),
            );
            assert_counted(&shell.sandbox, 3, 2000);
        }
    });
}

#[test]
fn a_start_function_is_armed_by_enter() {
    Shell::both_ways(&[], |shell| {
        let typed =
            ["--exact", "--setup", "bench", "--workload", "bench 1 2", "--start-at", "work"];
        shell.profile(0, &typed);
        assert_counted(&shell.sandbox, 3, 2000);
        shell.profile(0, &[&typed[..], &["--stop-at", "work"]].concat());
        assert_counted(&shell.sandbox, 1, 100);
    });
}

#[test]
fn a_hot_stop_function_is_marked_once() {
    Shell::both_ways(&[], |shell| {
        for start in [&[][..], &["--start-marker", "BEGIN"], &["--start-at", "bench"]] {
            let typed =
                ["--exact", "--setup", "prompts", "--workload", "marked 1", "--stop-at", "hot"];
            shell.profile(0, &[start, &typed].concat());
            assert_counted(&shell.sandbox, 3, 2000);
            let marks = qperf_marks(&shell.sandbox);
            assert_eq!(marks.iter().filter(|name| *name == "hot").count(), 1, "{marks:?}");
        }
    });
}

fn qperf_marks(sandbox: &Sandbox) -> Vec<String> {
    use qperf_format::recording::{Reader, Record};
    let file = std::fs::File::open(sandbox.path("run/qperf.bin")).unwrap();
    let mut reader = Reader::open(file).unwrap();
    let records = std::iter::from_fn(|| reader.next_record().unwrap());
    records
        .filter_map(|it| if let Record::Mark(mark) = it { Some(mark.name) } else { None })
        .collect()
}

#[test]
fn a_round_of_a_loop_is_no_entry_of_its_function() {
    Shell::both_ways(&[], |shell| {
        // The marker is complete while `say` is still printing its line.
        for start in [["--start-marker", "BEGIN"], ["--start-at", "say"]] {
            let typed = ["--workload", "marked 1", "--stop-at", "say"];
            shell.profile(0, &[&start[..], &typed].concat());
            assert_eq!(shell.works("workload"), 2);
        }
    });
}

#[test]
fn a_typed_run_can_get_new_phase_boundaries_at_lines_of_its_boot() {
    Shell::both_ways(&[], |shell| {
        shell.profile(0, &[&MARKERS[..], &["--workload", "marked 1 2"]].concat());
        let report = |status, cuts: &[&str]| {
            shell.sandbox.exits(status, &[&["report", "run"], cuts].concat())
        };
        report(0, &["--stop-marker", "booted"]);
        assert_eq!(shell.works("workload"), 2);
        report(0, &["--start-marker", "booting", "--stop-marker", "booted"]);
        assert_eq!([shell.works("boot"), shell.works("workload")], [1, 1]);
        report(4, &["--stop-marker", "marked"]).says(&["never appeared"]);
    });
}

#[test]
fn a_start_marker_may_come_before_the_command_is_typed() {
    let shell = Shell::deterministic(&[]);
    shell.profile(0, &["--exact", "--start-marker", "booting", "--workload", "bench 1"]);
    assert_counted(&shell.sandbox, 3, u64::MAX);
}

#[test]
fn a_semihosting_console_is_logged_in_order_with_the_uart() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "semihosted.c"));
    for (flags, console) in [
        (&["--qemu-arg=-semihosting", "--deterministic"][..], "BEGIN\nuart\nEND\n"),
        (&["--qemu-arg=-semihosting-config enable=on,target=native"], "BEGIN\nuart\nEND\n"),
        (&["--qemu-arg=-semihosting", "--qemu-arg=-serial file:uart.log"], "BEGIN\nuart\nEND\n"),
        (&["--qemu-arg=-semihosting", "--qemu-arg=-serial null"], "BEGIN\nEND\n"),
    ] {
        sandbox.profile(0, &[&MARKERS[..], &["--exact"], flags].concat());
        assert_eq!(sandbox.read("run/console.log"), console);
        assert_counted(&sandbox, 2, 2000);
    }
}

#[test]
fn a_typed_workload_alone_loses_nothing() {
    for macros in [&[][..], &["-DHALTS"], &["-DSILENT"]] {
        Shell::both_ways(macros, |shell| {
            for (cuts, command) in [(&[][..], "bench"), (&MARKERS, "marked"), (&[], "hooked")] {
                let (workload, only) =
                    (format!("{command} 1 2"), ["--exact", "--only", "workload"]);
                shell.profile(
                    0,
                    &[cuts, &only, &["--setup", command, "--workload", &workload]].concat(),
                );
                assert_counted(&shell.sandbox, 3, u64::MAX);
            }
        });
    }
}
