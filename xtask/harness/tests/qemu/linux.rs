//! Debian's own Linux kernels, unchanged and with KASLR on.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use qperf_ci::guests::Build;
use qperf_ci::linux::{self, Linux};
use qperf_ci::{Program, Target};

use crate::support::{Folded, Printed, Sandbox, assert_near, text, tools, wait_until};

/// Where Linux starts a CPU or a task, and where the processor enters it.
pub const ENTRY_POINTS: &[&str] = &[
    "secondary_startup_64",
    "secondary_startup_64_no_verify",
    "common_startup_64",
    "ret_from_fork_asm",
    "entry_SYSCALL_64",
    "__primary_switched",
    "__secondary_switched",
    "secondary_start_sbi",
    "ret_from_fork",
    "el0t_64_sync",
    "el0t_64_irq",
    "ret_to_user",
    "_start",
    "_start_kernel",
    "handle_exception",
];

/// Leaves out the switch itself, in which Linux changes its current task and its stack one by one.
pub fn between_switches(mut folded: Folded) -> Folded {
    let is_switching = |frame: &String| frame.starts_with("__switch_to");
    folded.0.retain(|(stack, _)| !stack.iter().any(is_switching));
    folded
}

/// Also prints the two shares, as a row for the docs.
#[track_caller]
pub fn assert_named_and_rooted(
    folded: &Folded,
    period: u64,
    target: Target,
    is_rooted: impl Fn(&[String]) -> bool,
) {
    let named = folded.percent(|stack| !stack.last().unwrap().starts_with('['));
    let (rooted, name) = (folded.percent(is_rooted), target.name());
    println!("| {name} | {} | {named:.2}% | {rooted:.2}% |", folded.total() / period);
    assert!(named >= 99.0 && rooted >= 98.0, "{name}: {named} named, {rooted} rooted");
}

/// Flags that boot Linux with an init that runs the example's workload between two markers.
pub fn booting(sandbox: &Sandbox, linux: &Linux, kernel_arguments: &str) -> Vec<String> {
    let mounts = "mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp";
    let init = format!(
        "#!/bin/sh\n/bin/busybox --install -s /bin\n{mounts}\necho START; {}; echo STOP; poweroff -f\n",
        linux::WORKLOAD
    );
    linux::initrd_with(linux, &init, &sandbox.path("initrd")).unwrap();
    let append = format!("-append console={} panic=-1 {kernel_arguments}", linux.console);
    let (elf, image) = (text(&linux.vmlinux), text(&linux.image));
    let flags = [
        "--out",
        "run",
        "-q",
        "--elf",
        &elf,
        "--image",
        &image,
        "--qemu-arg",
        "-initrd initrd",
        "--qemu-arg",
        &append,
    ];
    flags.map(String::from).into()
}

fn with(flags: &[String], more: &[&str]) -> Vec<String> {
    flags.iter().cloned().chain(more.iter().map(|&flag| flag.into())).collect()
}

/// With `--nocapture`, this prints the figures in `docs/stacks.md`.
#[test]
#[ignore = "downloads Linux"]
pub fn kernel_samples_are_named_and_reach_an_entry_point() {
    for (target, cpu) in [
        (Target::X86_64, "qemu64"),
        (Target::Aarch64, "max,pauth-impdef=on"),
        (Target::Riscv64, "rv64"),
    ] {
        let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), target).unwrap());
        // Before start_kernel, x86 runs a decompressor, which is a program of its own and not in vmlinux.
        let flags = [
            "--start-at",
            "start_kernel",
            "--group-by",
            "mode",
            "--smp",
            "2",
            "--qemu-arg",
            &format!("-cpu {cpu}"),
        ];
        sandbox.exits(0, &with(&booting(&sandbox, &linux, ""), &flags));
        let offsets = &sandbox.json("run/report.json")["elfs"][0]["offsets"];
        let found_at = offsets.as_array().unwrap();
        assert!(!found_at.is_empty(), "{}: the kernel's code was not found", target.name());
        let is_moved = found_at.iter().all(|offset| offset != "0x0");
        assert!(is_moved || target == Target::Riscv64, "KASLR is off: {offsets}");

        let mut kernel = sandbox.folded("run/stack.workload.folded");
        kernel.0.retain(|(stack, _)| stack[0] == "kernel");
        kernel.assert_samples(1000, 100_000, target.name());
        assert_named_and_rooted(&kernel, 100_000, target, |stack| {
            let root = stack[1..].iter().find(|frame| *frame != "[trap]").unwrap();
            ENTRY_POINTS.contains(&root.as_str()) || root.starts_with("asm_")
        });
        let is_tick_on_kernel_code = |stack: &[String]| {
            stack[1] != "[trap]" && stack.iter().any(|frame| frame == "hrtimer_interrupt")
        };
        assert!(kernel.weight(is_tick_on_kernel_code) > 0);
    }
}

#[test]
#[ignore = "downloads Linux"]
fn a_typed_workload_is_cut_and_focused() {
    let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), Target::Aarch64).unwrap());
    let command = format!("echo START; {}; echo STOP; poweroff -f", linux::WORKLOAD);
    let initrd = format!("-initrd {}", text(&linux.initrd));
    let flags = [
        "--qemu-arg",
        &initrd,
        "--shell-prefix",
        linux::PROMPT,
        "--workload",
        &command,
        "--focus",
        "pipe_write",
    ];
    let mut flags = with(&booting(&sandbox, &linux, ""), &flags);
    // No sample at all may fall in a wrong phase, so every run must take the same ones.
    let cuts = ["--start-marker", "START", "--stop-marker", "STOP", "--deterministic"];
    flags.extend(cuts.map(String::from));
    sandbox.exits(0, &flags);
    let weights = |function| {
        ["boot", "workload", "post"].map(|phase| {
            sandbox.folded(&format!("run/stack.{phase}.folded")).with(function).total() > 0
        })
    };
    assert_eq!(
        [weights("do_initcalls"), weights("pipe_write")],
        [[true, false, false], [false, true, false]]
    );
    assert_eq!(
        sandbox.folded("run/stack.focus.folded"),
        sandbox.folded("run/stack.folded").with("pipe_write")
    );
}

#[test]
#[ignore = "downloads Linux"]
fn two_deterministic_boots_are_identical_and_their_counted_stacks_agree_with_the_unwinder() {
    let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), Target::X86_64).unwrap());
    let flags = ["--deterministic", "--exact", "--start-marker", "START", "--stop-marker", "STOP"];
    let flags = with(&booting(&sandbox, &linux, ""), &flags);
    let run = || {
        sandbox.exits(0, &flags);
        assert_eq!(sandbox.json("run/report.json")["phases"][1]["exact"], true);
        (
            sandbox.read("run/stack.workload.folded"),
            sandbox.hotspots("workload", "own"),
            sandbox.hotspots("workload", "entries"),
        )
    };
    let first = run();
    assert!(first.0.lines().count() > 500 && run() == first);
    for phase in ["boot", "workload"] {
        let agreement = &sandbox.json(&format!("run/resolve.{phase}.stats.json"))["agreement"];
        let [compared, percent] =
            ["compared", "percent"].map(|key| agreement[key].as_f64().unwrap());
        assert!(compared > 5000.0 && percent >= 99.5, "{agreement}");
    }
}

/// GDB stops where a function is entered. qperf's samples in it must have the same callers.
#[test]
#[ignore = "downloads Linux"]
fn stacks_agree_with_gdb() {
    const FUNCTIONS: [&str; 4] =
        ["unpack_to_rootfs", "pipe_write", "copy_process", "get_random_bytes_user"];
    for target in [Target::X86_64, Target::Aarch64] {
        let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), target).unwrap());
        // GDB, unlike qperf, cannot follow KASLR.
        let stub = [
            "--qemu-arg",
            "-S",
            "--qemu-arg",
            "-gdb unix:gdb,server=on,wait=off",
            "--period",
            "10000",
        ];
        let qperf =
            sandbox.command(&with(&booting(&sandbox, &linux, "nokaslr"), &stub)).spawn().unwrap();
        wait_until("QEMU's stub", || sandbox.path("gdb").exists());
        let mut gdb = Command::new(tools().program(Program::Gdb).unwrap());
        gdb.current_dir(sandbox.path("")).args(["-batch", "-nx"]).arg(&linux.vmlinux);
        let script =
            ["target remote ./gdb", "set print frame-arguments none", "set print address off"]
                .map(String::from);
        let visits = FUNCTIONS
            .map(|name| [format!("thbreak {name}"), "continue".into(), "backtrace 40".into()]);
        gdb.args(script.iter().chain(visits.as_flattened()).flat_map(|command| ["-ex", command]))
            .args(["-ex", "detach"]);
        let session = Printed::expecting(0, gdb.stdin(Stdio::null()).output().unwrap());
        Printed::expecting(0, qperf.wait_with_output().unwrap());

        let folded = sandbox.folded("run/stack.folded");
        let traces: Vec<_> = session.stdout.split("#0 ").skip(1).collect();
        assert_eq!(traces.len(), FUNCTIONS.len(), "{}", session.stdout);
        for (function, trace) in FUNCTIONS.into_iter().zip(traces) {
            assert_same_callers(function, trace, &folded);
        }
    }
}

/// Compares only up to the kernel's entry point, because GDB reads on into whatever lies past it.
fn assert_same_callers(function: &str, trace: &str, folded: &Folded) {
    let frames = trace
        .lines()
        .filter(|line| line.starts_with('#'))
        .filter_map(|line| line.split_whitespace().nth(1));
    let mut expected: Vec<_> = frames.collect();
    expected
        .truncate(expected.iter().rposition(|name| ENTRY_POINTS.contains(name)).expect(trace) + 1);
    expected.reverse();
    let sampled = folded.with(function);
    let callers = sampled
        .0
        .iter()
        .map(|(stack, _)| stack.iter().map(String::as_str).take_while(|&name| name != function));
    let ours: BTreeSet<Vec<_>> =
        callers.map(|callers| callers.filter(|&name| name != "[trap]").collect()).collect();
    assert!(ours.contains(&expected), "GDB has {expected:?} for {function}, and qperf {ours:?}");
}

#[test]
#[ignore = "downloads Linux"]
fn a_user_program_is_named_only_in_its_own_address_space_and_under_its_system_calls() {
    // Neither kernel may read the program's pages: the first has PAN, and the second keeps SUM off.
    assert_program_is_named(Target::Aarch64, "cortex-a76", "el0t_64_sync");
    assert_program_is_named(Target::Riscv64, "rv64", "handle_exception");
}

fn assert_program_is_named(target: Target, cpu: &str, kernel_entry: &str) {
    let sandbox = Sandbox::with(&Build::new(target, "program.c").flags(&["-g"]).for_linux());
    let linux = linux::fetch(&tools(), target).unwrap();
    let flags = booting(&sandbox, &linux, "");
    // BusyBox is linked at the same addresses as this program, and must not get its names.
    let program = std::fs::read(sandbox.path("guest.elf")).unwrap();
    let octal: String = program.iter().map(|byte| format!("\\{byte:03o}")).collect();
    let count = "i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done";
    let init = format!(
        "#!/bin/sh\n/bin/busybox --install -s /bin\nprintf '{octal}' >/p; chmod +x /p\necho START; /p; {count}; echo STOP; poweroff -f\n"
    );
    linux::initrd_with(&linux, &init, &sandbox.path("initrd")).unwrap();
    let more = [
        "--elf",
        "guest.elf",
        "--start-marker",
        "START",
        "--stop-marker",
        "STOP",
        "--group-by",
        "task",
        "--period",
        "10000",
        &format!("--qemu-arg=-cpu {cpu}"),
    ];
    sandbox.exits(0, &with(&flags, &more));

    let folded = sandbox.folded("run/stack.folded");
    assert_near(
        folded.weight(|stack| stack[1..] == ["guest_main", "compute", "spin"]) as f64,
        4e7,
        1e6,
        &format!("compute on {target:?}, in {:?}", folded.with("compute").0.first()),
    );
    let in_kernel = folded.with("get_random_bytes_user").with("guest_main");
    let is_called =
        |stack: &[String]| stack[1..4] == ["guest_main", "draw_random_bytes", kernel_entry];
    assert!(
        in_kernel.total() > 10_000_000 && in_kernel.percent(is_called) == 100.0,
        "{:?}",
        in_kernel.0.first()
    );
    let spaces = |function| {
        between_switches(folded.with(function))
            .0
            .into_iter()
            .map(|(stack, _)| stack[0].clone())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(spaces("guest_main").len(), 1);
    assert!(
        !spaces("[unknown user code]").is_empty()
            && spaces("guest_main").is_disjoint(&spaces("[unknown user code]"))
    );
}
