//! The names of thunks, of C++ and Zig functions, and of system calls.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{assert_whole_stacks, stacks_of};
use crate::support::{Sandbox, quick_boot};

#[test]
fn a_call_through_a_thunk_is_one_call() {
    for (target, flags) in
        [(Target::X86_64, &["-mretpoline"][..]), (Target::Aarch64, &[]), (Target::CortexM, &[])]
    {
        let sandbox = Sandbox::with(&Build::new(target, "thunks.c").flags(flags));
        sandbox.profile(0, &[&["--exact", "--period", "53"], quick_boot(target)].concat());
        let expected = match target {
            Target::X86_64 => &["dispatch;call_inline;on_event", "dispatch;on_event"][..],
            _ => &["dispatch;on_event"],
        };
        let each = 2 * 20_000 * 7 / expected.len() as u64;
        let expected = expected.iter().map(|it| (format!("_start;guest_main;{it}"), each));
        assert_eq!(stacks_of(&sandbox, "on_event"), Vec::from_iter(expected), "{}", target.name());
        assert_eq!(sandbox.hotspots("run", "entries")["dispatch"], 20_000);
        if target != Target::X86_64 {
            assert_whole_stacks(&sandbox, target.name());
        }
        let agreement = &sandbox.json("run/resolve.stats.json")["agreement"];
        assert!(agreement["percent"].as_f64().unwrap() >= 99.9, "{agreement}");
    }
}

#[test]
fn names_of_cpp_and_zig_are_the_same_in_every_build() {
    for flags in [["-DSERIAL=\"1234\"", "-g"], ["-DSERIAL=\"987\"", "-g0"]] {
        let guest = Build::new(Target::Riscv64, "names.cc").flags(&["-std=c++20"]).flags(&flags);
        let sandbox = Sandbox::with(&guest);
        sandbox.profile(0, &["--exact", "--event", "instructions", "--event", "call:net::push"]);
        let entries = sandbox.hotspots("run", "entries");
        for (function, count) in [
            ("net::Queue::operator<<", 1),
            ("net::push", 2),
            ("net::poll", 1),
            ("net::poll::{lambda#1}::operator()", 1),
            ("net::poll::{lambda#2}::operator()", 1),
            ("fmt.format", 1),
        ] {
            assert_eq!(entries.get(function), Some(&count), "{function} in {entries:?}");
        }
    }
}

#[test]
fn a_dispatchers_keys_are_named_by_their_handlers() {
    for flags in [&[][..], &["-DAS_SWITCH", "-g"]] {
        let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "dispatcher.c").flags(flags));
        let printed = sandbox.profile(0, &["--trace", "system_call:arg0"]);
        printed.shows(&["sys_read", "sys_write", "do_sleep"]);
        let report = sandbox.json("run/report.json");
        let calls = report["timed"]["calls"].as_array().unwrap();
        for (key, handler) in [("0", "sys_read"), ("1", "sys_write"), ("2", "do_sleep")] {
            let call = calls.iter().find(|it| it["key"] == key).unwrap();
            assert_eq!(call["handler"], handler, "{call}");
        }
    }
}
