//! Programs that come and go at the same addresses, and have most of their code in common.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::loading::{applet, applet_stacks};
use crate::support::{Sandbox, assert_near};

const RISCV: Target = Target::Riscv64;

#[test]
fn a_program_that_never_ran_names_nothing() {
    let sandbox = Sandbox::new();
    let (ran, idle) = (sandbox.applet("ls", "list", 1000), sandbox.applet("grep", "search", 1001));
    let same = ran.0.iter().zip(&idle.0).filter(|(one, other)| one == other).count();
    assert!(same + 2 >= ran.0.len(), "the two must differ in a constant alone");
    sandbox.loader(RISCV, &[ran], &[]);
    let printed = sandbox.profile(0, &["--elf", "grep", "--period", "100", "--exact"]);
    printed.says(&["grep, which was never seen to run", "hottest addresses: 0x80800100..0x80800"]);
    let own = sandbox.hotspots("run", "own");
    assert!(own["[unknown firmware code]"] > 200_000);
    let kernels = [
        "[unknown firmware code]",
        "[unknown caller]",
        "_start",
        "guest_main",
        "kernel_service",
        "load",
        "power_off",
    ];
    let total = sandbox.hotspots("run", "total");
    assert!(total.keys().all(|name| kernels.contains(&name.as_str())), "{total:?}");
    assert_eq!(sandbox.json("run/report.json")["unnamed_ranges"][0]["start"], "0x80800100");
}

#[test]
fn a_function_of_two_programs_is_two_and_can_be_asked_for_in_one() {
    let sandbox = Sandbox::new();
    let images =
        [sandbox.applet("bin/ls", "list", 1000), sandbox.applet("bin/grep", "search", 2000)];
    sandbox.loader(RISCV, &images, &[]);
    sandbox.profile(0, &["--symbols", "bin", "--period", "100", "--focus", "^applet_main$"]);
    let folded = sandbox.folded("run/stack.focus.folded");
    for (program, own, instructions) in [("ls", "list", 2e5), ("grep", "search", 4e5)] {
        let stack = format!("_start;guest_main;applet_main [{program}];{own}");
        assert_near(folded.weight(|it| it.join(";") == stack) as f64, instructions, 1e4, &stack);
        assert_eq!(folded.with(own).0.len(), 1);
    }
    let calls = |function: &str| {
        sandbox.profile(0, &["--symbols", "bin", "--event", &format!("call:{function}")]);
        sandbox.folded("run/stack.folded").total()
    };
    assert_eq!(["library_hash", "library_hash [ls]", "search"].map(calls), [2000, 1000, 100]);
    sandbox.profile(0, &["--symbols", "bin", "--trace", "library_hash [ls]", "--trace", "search"]);
    let traced = sandbox.read("run/calls.csv");
    assert!(
        traced.contains("run,library_hash [ls],,1000,") && traced.contains("run,search,,100,"),
        "{traced}"
    );
    sandbox.profile(0, &["--symbols", "bin", "--exact", "--ignore", "library_call [ls]"]);
    let own = sandbox.hotspots("run", "own");
    assert!(
        own.contains_key("library_hash [grep]") && !own.contains_key("library_hash [ls]"),
        "{own:?}"
    );
}

#[test]
fn code_that_two_files_have_is_named_as_far_as_they_agree() {
    let sandbox = Sandbox::new();
    let image = sandbox.applet("bin/true", "succeed", 1000);
    assert_eq!(image.0, sandbox.applet("bin/false", "fail", 1000).0);
    sandbox.loader(RISCV, &[image], &[]);
    sandbox.profile(0, &["--symbols", "bin", "--period", "100"]).says(&["under different names"]);
    let own = sandbox.hotspots("run", "own");
    assert_near(own["[false or true]"] as f64, 2e5, 1e4, "what they call differently");
    assert!(own.contains_key("library_hash [false or true]"), "{own:?}");
    assert!(!own.contains_key("succeed") && !own.contains_key("fail"));
    assert_eq!(sandbox.elf_names(), ["guest.elf"]);
}

#[test]
fn a_movable_program_is_whole_from_its_first_instruction_at_every_start() {
    // The second step leaves the code at another place in its page each time.
    for step in ["-DSTEP=4096", "-DSTEP=1000"] {
        let sandbox = Sandbox::new();
        sandbox.build("applet.o", &applet(RISCV, "work", 10).flags(&["-fPIE"]));
        let image = sandbox.load("applet.o", "program", "applet_main", 0, &["-pie"]);
        sandbox.loader(RISCV, &[image], &["-DSTARTS=300", step]);
        let events = ["--event", "call:work", "--event", "instructions,period=10007", "--exact"];
        let printed = sandbox.profile(0, &[&["--elf", "program"], &events[..]].concat());
        assert!(!printed.stderr.contains("offsets"), "{}", printed.stderr);
        assert_eq!(sandbox.read("run/stack.folded"), "_start;guest_main;applet_main;work 30000\n");
        sandbox.exits(0, &["report", "run", "--event", "instructions"]);
        let entries = sandbox.hotspots("run", "entries");
        assert_eq!((entries["applet_main"], entries["library_hash"]), (300, 300_000));
        let right = applet_stacks("work");
        let is_right = |stack: &[String]| {
            stack.len() <= 2 || stack[2] == "load" || right.contains(&stack.join(";"))
        };
        sandbox.folded("run/stack.folded").assert_each_stack(is_right, step);
    }
}

#[test]
fn a_page_that_is_mapped_twice_lends_its_offset_to_no_other() {
    let sandbox = Sandbox::with(&Build::new(RISCV, "trampoline.c"));
    sandbox.profile(0, &["--period", "1000"]);
    let folded = sandbox.folded("run/stack.folded").with("enter_kernel");
    assert_near(folded.total() as f64, 2e6, 5e3, "both calls, under the function's name");
    assert_near(folded.with("bystander").total() as f64, 1e6, 5e3, "the one call that it made");
}
