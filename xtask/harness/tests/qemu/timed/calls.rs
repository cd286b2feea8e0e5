//! `--trace` on `timed_calls.c`.

use qperf_ci::Target;

use super::{Table, guest, profile, profile_with_ticks, reported, stack_of};

const CUTS: &str = "--start-marker GO --stop-marker END";
const FIGURES: [&str; 6] = ["calls", "total", "min", "median", "p99", "max"];

#[test]
fn every_way_for_a_call_to_end_gives_its_exact_instructions() {
    let traced = [
        "serve",
        "forward",
        "dispatch",
        "ping",
        "descend",
        "request:arg1",
        "maybe_finish",
        "put_byte",
    ];
    let flags = format!("{CUTS} --trace {}", traced.join(" --trace "));
    for target in Target::ALL {
        let sandbox = guest(target, "timed_calls.c", "");
        profile(&sandbox, target, &flags).shows(&["400,001"]);
        let [boot, calls, post] =
            ["boot", "workload", "post"].map(|it| Table::read(&sandbox, "run/calls.csv", it));
        let total = 985 * 101 + 14 * 10_001 + 400_001;
        assert_eq!(
            calls.get("serve", FIGURES),
            [1000, total, 101, 101, 10_001, 400_001],
            "{target:?}"
        );
        assert_eq!((boot.names(), boot.get("serve", ["calls"])), (vec!["put_byte", "serve"], [7]));
        for name in ["forward", "dispatch"] {
            assert_eq!(
                calls.get(name, FIGURES),
                [12, 12 * 102, 102, 102, 102, 102],
                "{name} on {target:?}"
            );
        }
        // This function reaches a device in the middle of its block, and QEMU then runs the rest anew.
        let put_byte = match target {
            Target::Riscv64 | Target::Riscv32 | Target::Aarch64 => 3,
            _ => 4,
        };
        assert_eq!(calls.get("put_byte", ["min", "max"]), [put_byte; 2], "{target:?}");
        assert_eq!(calls.get("ping", FIGURES), [5, 55, 3, 11, 19, 19], "{target:?}");

        // The compiler decides what a level takes beside its 101, and each has all those below it.
        let [count, total, min, max] = calls.get("descend", ["calls", "total", "min", "max"]);
        assert_eq!((count, (max - min) % 9, total), (10, 0, 5 * (min + max)), "{target:?}");
        assert!(
            (101..130).contains(&min) && (101..130).contains(&((max - min) / 9)),
            "{min} {max}"
        );
        let [least] = calls.get("request 0", ["min"]);
        for kind in 0..4 {
            let figures = calls.get(&format!("request {kind}"), ["calls", "min", "max"]);
            assert_eq!(figures, [3, least + 200 * kind, least + 200 * kind], "{target:?}");
        }
        assert_eq!(post.get("maybe_finish", ["calls", "unfinished"]), [1, 1], "{target:?}");

        let slowest = &reported(&sandbox, "calls", ("function", "serve"))["slowest"][0];
        assert!(stack_of(slowest).ends_with("guest_main;rarely;serve"), "{slowest} on {target:?}");
        assert_eq!(
            (&slowest["instructions"], &slowest["console_line"]),
            (&400_001.into(), &2.into())
        );
    }
}

#[test]
fn in_a_deterministic_run_an_instruction_is_a_nanosecond_and_tracing_changes_no_sample() {
    let (target, flags) = (Target::Aarch64, format!("{CUTS} --deterministic --period 100"));
    let sandbox = guest(target, "timed_calls.c", "");
    profile(&sandbox, target, &format!("{flags} --trace serve"));
    let (calls, traced) =
        (Table::read(&sandbox, "run/calls.csv", "workload"), sandbox.folded("run/stack.folded"));
    assert_eq!(
        calls.get("serve", ["elapsed_total", "elapsed_p99"]),
        calls.get("serve", ["total", "p99"])
    );
    assert!(sandbox.read("run/calls.csv").starts_with(
        "phase,function,key,calls,total,min,median,p99,max,elapsed_total,elapsed_min,elapsed_median,elapsed_p99,elapsed_max,"
    ));
    profile(&sandbox, target, &flags);
    traced.assert_samples(6000, 100, "the traced run");
    assert_eq!(traced, sandbox.folded("run/stack.folded"));
    assert!(
        !sandbox.path("run/calls.csv").exists()
            && !sandbox.path("run/profile.perfetto-trace").exists()
    );
}

#[test]
fn the_focus_has_the_calls_beneath_it_and_other_markers_divide_the_calls_anew() {
    let sandbox = guest(Target::Riscv64, "timed_calls.c", "");
    profile(&sandbox, Target::Riscv64, "--trace serve --focus rarely");
    let read = |folder: &str, phase| {
        Table::read(&sandbox, &format!("{folder}/calls.csv"), phase).get("serve", ["calls", "min"])
    };
    assert_eq!((read("run", "run"), read("run", "focus")), ([1007, 101], [15, 10_001]));

    profile(&sandbox, Target::Riscv64, "--trace serve");
    sandbox.exits(0, &["report", "run", "--start-marker", "halfway", "--out", "cut"]);
    assert_eq!(read("cut", "workload"), [499, 101]);
    sandbox.exits(0, &["report", "run", "--focus", "rarely"]).says(&["record with --focus"]);
}

#[test]
fn a_handler_that_no_call_enters_is_timed_to_its_own_return() {
    for (target, handler) in [
        (Target::CortexM, "on_tick"),
        (Target::Riscv64, "trap_entry"),
        (Target::X86_64, "trap_entry"),
    ] {
        let sandbox = guest(target, "faults.c", "");
        profile_with_ticks(&sandbox, &format!("--trace {handler}"));
        let phase = if target == Target::CortexM { "run" } else { "workload" };
        let [calls, unfinished, max] = Table::read(&sandbox, "run/calls.csv", phase)
            .get(handler, ["calls", "unfinished", "max"]);
        assert_eq!((calls, unfinished), (39, 1), "{target:?}");
        assert!((5..100).contains(&max), "{max} on {target:?}");
    }
}

#[test]
fn what_cannot_be_timed_is_refused_with_the_reason() {
    let sandbox = guest(Target::Riscv64, "timed_calls.c", "-g");
    for (status, flags, said) in [
        (1, "--trace power_off", "never returns"),
        (1, "--trace print", "keep it out of line"),
        (1, "--lock power_off,serve", "never returns"),
        (2, "--trace serve:arg8", "only arg0 to arg7"),
        (2, "--trace serve:0", "write arg0"),
        (2, "--trace serve --trace serve:arg0", "twice"),
        (2, "--trace serve --event wall", "a run of its own"),
        (2, "--lock serve", "name two functions"),
        (2, "--event off-cpu,period=5", "has no period"),
    ] {
        sandbox.profile(status, &Vec::from_iter(flags.split(' '))).says(&[said]);
        assert!(!sandbox.path("run").exists());
    }
    guest(Target::Loongarch64, "timed_calls.c", "")
        .profile(2, &["--event", "trap"])
        .says(&["call:FN"]);
    sandbox
        .profile(0, &["--trace", "start_timer", "--event", "off-cpu"])
        .says(&["no call of start_timer", "no switch of tasks was seen"]);
}
