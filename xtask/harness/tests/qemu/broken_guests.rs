//! Guests that misbehave, and guests that must not notice qperf.

use std::process::Command;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::markers::WORK;
use crate::support::{Printed, Sandbox, assert_near, interrupt, short_demo};

/// What the command of the run in `run` prints without qperf.
fn console_of_plain_qemu(sandbox: &Sandbox) -> String {
    let command: Vec<String> =
        serde_json::from_value(sandbox.json("run/report.json")["command"].clone()).unwrap();
    let mut qemu = Command::new("timeout");
    let output = qemu.arg("120").args(command).current_dir(sandbox.path("")).output().unwrap();
    Printed::expecting(0, output).stdout
}

#[test]
fn junk_in_the_stack_pointer_frame_pointer_and_hook_arguments_harms_nothing() {
    for target in Target::ALL {
        for (build, run) in [
            ("-fomit-frame-pointer", "--deterministic"),
            ("-fno-omit-frame-pointer", "--callchain=fp"),
        ] {
            let sandbox = Sandbox::with(&Build::new(target, "wild.c").flags(&["-g", build]));
            let printed = sandbox.profile(0, &["--period", "50", "--timeout", "120", run]);
            let what = format!("{} {run}: {}", target.name(), sandbox.read("run/qemu.log"));
            assert_eq!(sandbox.read("run/console.log"), "survived\n", "{what}");
            assert!(!printed.stderr.contains("plugin failed"), "{what}");
            assert!(sandbox.folded("run/stack.folded").with("[unknown caller]").total() > 0);
        }
    }
}

/// The demo prints how many timer ticks it saw, so one instruction more or less can show.
#[test]
fn a_deterministic_guest_prints_the_same_with_and_without_qperf() {
    for target in qperf_ci::demo::TARGETS {
        let (sandbox, mut plain) = (Sandbox::new(), None);
        for more in ["--period=1000", "--exact"] {
            sandbox.record(&["--elf", &short_demo(target), "--deterministic", more]);
            let plain = plain.get_or_insert_with(|| console_of_plain_qemu(&sandbox));
            assert!(plain.contains("timer ticks"), "{plain}");
            assert_eq!(&sandbox.read("run/console.log"), plain, "{} {more}", target.name());
        }
    }
}

#[test]
fn a_guest_that_resets_ends_its_run_unless_the_command_lets_it_loop() {
    let sandbox = Sandbox::scripted(b"~{~}~A%");
    sandbox.profile(0, &[]);
    assert!(sandbox.read("run/report.md").contains("the guest reset itself"));

    let qemu = "qemu-system-riscv64 -M virt -bios none -nic none -nographic -kernel guest.elf";
    let arguments = ["--period", "10000", "--post-timeout", "120", "--"];
    let qperf =
        sandbox.start_profile(&Vec::from_iter(arguments.into_iter().chain(qemu.split(' '))));
    // Each boot prints one byte, and the log of the first run has one too.
    sandbox.await_bytes("run/console.log", 3);
    interrupt(qperf);
    let boots = sandbox.read("run/console.log").len() as u64;
    // The interrupt may end the last call of `work` anywhere.
    let [boot, workload, post] = ["boot", "workload", "post"].map(|phase| {
        let folded = sandbox.folded(&format!("run/stack.{phase}.folded"));
        (folded.with("work").total() as f64 / WORK).round() as u64
    });
    assert!(boots > 2 && (boot, workload) == (1, 1), "{boots} boots, {boot} and {workload}");
    assert!((3 * boots - 2..=3 * boots + 1).contains(&post), "{boots} boots, and {post}");
}

/// A translation cache of one megabyte holds a few thousand translations, so QEMU drops them all
/// again and again.
#[test]
fn rewritten_code_is_counted_through_flushes_of_the_translation_cache() {
    let sandbox =
        Sandbox::with(&Build::new(Target::Riscv64, "rewriter.c").flags(&["-DLENGTH=40960"]));
    sandbox.profile(0, &["--exact", "--period", "1000", "--qemu-arg", "-accel tcg,tb-size=1"]);
    // Each written function has 200 rounds of two instructions, a return, and 1.5 no-ops on average.
    // The board's reset code has six more.
    let (written, expected) = ("[unknown firmware code]", 4025 * 4096 + 6);
    assert_eq!(sandbox.hotspots("run", "self")[written], expected);
    assert_eq!(sandbox.hotspots("run", "entries")["steady"], 40960);
    let sampled = sandbox.folded("run/stack.folded").with(written).total();
    assert_near(sampled as f64 / expected as f64, 1.0, 0.02, "sampled over counted");
}
