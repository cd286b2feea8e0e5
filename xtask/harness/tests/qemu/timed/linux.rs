//! Debian's Linux, with `caller.c` as a program of a shell.

use qperf_ci::guests::Build;
use qperf_ci::{Target, linux};

use super::Table;
use super::perfetto::events;
use crate::linux::booting;
use crate::support::{Sandbox, assert_near, tools};

#[test]
#[ignore = "downloads Linux"]
fn the_table_of_system_calls_is_the_programs_and_a_sleep_is_its_sleepers() {
    for (target, dispatcher, [getpid, getppid, sleep, exit], vcpus) in [
        (Target::X86_64, "do_syscall_64", [39, 110, 35, 231], "--smp=2"),
        (Target::Aarch64, "invoke_syscall", [172, 173, 101, 94], "--deterministic"),
    ] {
        let sandbox = Sandbox::with(&Build::new(target, "caller.c").flags(&["-g"]).for_linux());
        let linux = linux::fetch(&tools(), target).unwrap();
        let mut flags = booting(&sandbox, &linux, "");
        let octal = String::from_iter(
            sandbox.bytes("guest.elf").iter().map(|byte| format!("\\{byte:03o}")),
        );
        let init = format!(
            "#!/bin/sh\n/bin/busybox --install -s /bin\nprintf '{octal}' >/caller; chmod +x /caller\n\
             echo START; /caller; /bin/busybox sleep 1; echo STOP; poweroff -f\n"
        );
        linux::initrd_with(&linux, &init, &sandbox.path("initrd")).unwrap();
        let more = format!(
            "--elf guest.elf --start-marker START --stop-marker STOP --timeout 600 {vcpus} \
             --event off-cpu --event trap --trace {dispatcher}:arg1 --group-by task"
        );
        flags.extend(more.split(' ').map(String::from));
        let printed = sandbox.exits(0, &flags);
        assert!(!printed.stderr.contains("switch"), "{}", printed.stderr);

        let folded = sandbox.folded("run/stack.workload.folded");
        let naps = folded.with("take_a_nap").with("do_nanosleep");
        naps.assert_each_stack(|it| it[0].ends_with(" caller") && it[1] == "guest_main", "a nap");
        let sleeps = folded.with("do_nanosleep").weight(|it| it[0].ends_with(" busybox"));
        // In host time, a loaded host only adds to a sleep.
        for (measured, expected) in [(naps.total() as f64, 0.45e9), (sleeps as f64, 1e9)] {
            let tolerance = if vcpus == "--deterministic" {
                expected / 100.0
            } else {
                measured.max(expected) - 0.98 * expected
            };
            assert_near(measured, expected, tolerance, &format!("a sleep on {target:?}"));
        }
        assert_eq!(folded.with("do_task_dead").total() + folded.with("do_idle").total(), 0);
        let naps =
            events(&sandbox).into_iter().filter(|it| it.name == format!("{dispatcher}({sleep})"));
        assert_eq!(naps.filter(|it| it.track.ends_with(" caller/calls")).count(), 3);

        sandbox
            .exits(0, &["report", "run", "--task", "caller", "--event", "trap", "--out", "caller"]);
        let calls = Table::read(&sandbox, "caller/calls.csv", "workload");
        let counts = [getpid, getppid, sleep, exit]
            .map(|it| calls.get(&format!("{dispatcher} {it}"), ["calls", "unfinished"]));
        assert_eq!(
            (counts, calls.names().len()),
            ([[2000, 0], [1000, 0], [3, 0], [0, 1]], 4),
            "{:?}",
            calls.names()
        );
        assert!(calls.get(&format!("{dispatcher} {sleep}"), ["min"]) < [100_000]);
        assert_eq!(
            sandbox.folded("caller/stack.workload.folded").with("[system call]").total(),
            3004
        );
    }
}
