//! Debian's Linux, with its work in modules and in dynamically linked programs.

use std::collections::BTreeSet;

use qperf_ci::{Target, linux, linux_system};

use crate::linux::{ENTRY_POINTS, assert_named_and_rooted, between_switches, booting};
use crate::support::{Sandbox, assert_near, text, tools};

/// With `--nocapture`, this prints the figures in `docs/names.md`.
#[test]
#[ignore = "downloads Linux"]
fn modules_programs_and_tasks_are_named_from_folders_alone() {
    for target in [Target::X86_64, Target::Aarch64] {
        let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), target).unwrap());
        let system = linux_system::fetch(&tools(), target).unwrap();
        let disk = linux_system::attach_disk(&sandbox.path("disk.img")).unwrap();
        let mut flags = booting(&sandbox, &linux, "");
        flags.extend(system.folders.iter().map(|it| format!("--symbols={}", text(it))));
        flags.extend(disk.map(|it| format!("--qemu-arg={it}")));
        let list = "ps -o pid,comm";
        flags.extend([
            format!("--qemu-arg=-initrd {}", text(&system.initrd)),
            format!("--shell-prefix={}", linux::PROMPT),
            format!("--workload={}; {list}", linux_system::WORKLOAD),
        ]);
        flags.extend(
            ["--smp=2", "--group-by=task", "--period=20000", "--timeout=600", "--post-timeout=0"]
                .map(String::from),
        );
        // Otherwise a busy host adds spinning and interrupts, and the shares follow it.
        flags.push("--deterministic".into());
        sandbox.exits(0, &flags);
        let console = sandbox.read("run/console.log");
        assert!(
            console.contains(linux_system::SUCCESS),
            "{:?}",
            console.split_once(linux::PROMPT).map(|it| it.1)
        );

        let folded = sandbox.folded("run/stack.workload.folded");
        folded.assert_samples(10_000, 20_000, target.name());
        assert_named_and_rooted(&folded, 20_000, target, |stack| is_root(&stack[1..]));

        // The second program starts 300 times, each time at another address.
        let visits = between_switches(folded.with("visit"));
        assert_near(
            visits.weight(|it| it.last().unwrap() == "spin") as f64,
            6e7,
            2e6,
            "the visitor's work",
        );
        visits.assert_each_stack(
            |it| it[0].ends_with(" visitor") && it.contains(&"main [visitor]".into()),
            "a visit",
        );
        let in_worker =
            |it: &[String]| it[0].ends_with(" worker") && it.contains(&"main [worker]".into());
        for function in ["sort_numbers", "watch_clock", "vfat_lookup"] {
            assert!(folded.with(function).percent(in_worker) > 99.0, "{function}");
        }
        let probe = folded.with("virtblk_probe");
        assert!(probe.percent(|it| it.contains(&"virtio_blk_init".into())) > 95.0, "{probe:?}");
        assert!(folded.with("clock_gettime@plt").total() > 0);
        let files = sandbox.elf_names();
        for file in ["fat.ko", "vfat.ko", "virtio_blk.ko", "libc.so.6", "vdso"] {
            assert!(files.contains(&file.into()) && files.len() < 20, "{file} in {files:?}");
        }
        assert_named_as_by_ps(&sandbox, &console);
    }
}

/// A program starts in its own `_start` or the loader's, and a spawned one in the C library.
fn is_root(stack: &[String]) -> bool {
    let root = stack.iter().find(|frame| *frame != "[trap]").unwrap();
    let root = root.split(" [").next().unwrap();
    let others = ["asm_", "_dl_start_user", "thread_start"];
    ENTRY_POINTS.iter().chain(&others).any(|it| root.starts_with(it)) || root.contains("clone")
}

/// Checks that every task that `ps` lists had the listed name. `ps` adds a suffix to a worker's
/// name.
fn assert_named_as_by_ps(sandbox: &Sandbox, console: &str) {
    let stacks = sandbox.folded("run/stack.folded").0;
    let tasks = BTreeSet::from_iter(stacks.into_iter().map(|(mut stack, _)| stack.swap_remove(0)));
    let lines = console.rsplit_once("COMMAND").unwrap().1.lines();
    let mut compared = 0;
    for (id, name) in lines.filter_map(|line| line.trim().split_once(' ')) {
        let start = format!("task {id} ");
        let names = Vec::from_iter(tasks.iter().filter_map(|task| task.strip_prefix(&start)));
        // A new thread runs under its parent's name at first.
        if names.iter().any(|it| *it != "kthreadd") {
            assert!(names.iter().any(|it| name.starts_with(it)), "{id} is {name}, not {names:?}");
            compared += 1;
        }
    }
    assert!(compared >= 5, "{tasks:?}");
}

#[test]
#[ignore = "downloads Linux"]
fn the_kernels_own_list_of_symbols_names_its_packed_image() {
    for target in [Target::X86_64, Target::Aarch64] {
        let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), target).unwrap());
        sandbox.write("System.map", sandbox.llvm("llvm-nm", &["-n", &text(&linux.vmlinux)]).stdout);
        let mut flags = booting(&sandbox, &linux, "");
        *flags.iter_mut().find(|flag| **flag == text(&linux.vmlinux)).unwrap() =
            "System.map".into();
        flags.extend(
            ["--start-marker=START", "--stop-marker=STOP", "--group-by=mode"].map(String::from),
        );
        sandbox.exits(0, &flags);
        let mut kernel = sandbox.folded("run/stack.workload.folded");
        kernel.0.retain(|(stack, _)| stack[0] == "kernel");
        kernel.assert_samples(500, 100_000, target.name());
        let named = kernel.percent(|stack| !stack.last().unwrap().starts_with('['));
        let rooted = kernel.percent(|stack| is_root(&stack[1..]));
        assert!(
            named >= 99.0 && rooted >= 95.0,
            "{}: {named} named, {rooted} rooted",
            target.name()
        );
        assert!(
            kernel.with("pipe_write").percent(|stack| stack.contains(&"vfs_write".into())) > 95.0
        );
    }
}
