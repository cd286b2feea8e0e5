//! The flags and the recordings of tgoskits' `cargo starry perf`.

use std::process::Command;

use qperf_analyzer::ElfArgument;
use qperf_binary::Binary;
use qperf_ci::{Target, repo_root};

use super::words;
use crate::support::{Printed, Sandbox, interrupt, short_demo, wait_until};

#[test]
fn a_starry_perf_command_line_works() {
    let sandbox = Sandbox::scripted(b"~~~~~~~~~~");
    let printed = sandbox.exits(
        0,
        &words(
            "--elf guest.elf --case boot --freq 9999 --mode insn --output-dir out --format folded \
             --no-truncate --full-stack --demangle --perf-callchain leaf --host-time --timeout 0 \
             --no-host-time --include-kernel-symbols --include-user-symbols",
        ),
    );
    let run = "out/perf/riscv64/latest";
    assert!(printed.stdout.ends_with(&format!("{run}/stack.folded\n")), "{}", printed.stdout);
    let stacks = sandbox.folded(&format!("{run}/stack.folded"));
    assert!(stacks.with("work").total() > 0 && stacks.with("guest_main").with("work").total() == 0);
    assert_eq!(sandbox.folded(&format!("{run}/qperf/stack.folded")), stacks);
    let time = sandbox.json(&format!("{run}/host-time.json"));
    assert!(
        time["user_seconds"].as_f64().unwrap() > 0.0
            && time["wall_seconds"].as_f64().unwrap() > 0.0
    );

    for (flags, file) in [
        ("--format pprof", "profile.pb.gz"),
        ("--format folded --flamegraph", "flamegraph.svg"),
        ("--flamegraph-kind html", "flamegraph.html"),
    ] {
        let printed = sandbox.exits(0, &words(&format!("--elf guest.elf --out run {flags}")));
        assert!(
            printed.stdout.ends_with(&format!("run/{file}\n"))
                && sandbox.path("run").join(file).exists()
        );
    }
}

#[test]
fn the_kernel_filter_drops_the_firmware_and_nothing_else() {
    let (sandbox, kernel) = (Sandbox::new(), short_demo(Target::Riscv64));
    let [whole, filtered] = [&[][..], &["--kernel-filter"]].map(|filter| {
        sandbox.record(&[&["--elf", &kernel, "--deterministic"], filter].concat());
        let boot = sandbox.folded("run/stack.boot.folded");
        (boot.weight(|stack| stack.last().unwrap().starts_with("[unknown")), boot.total())
    });
    assert!(whole.0 > 0);
    assert_eq!(filtered, (0, whole.1 - whole.0));
}

#[test]
fn host_perf_attaches_to_qemu_and_is_checked_beforehand() {
    let sandbox = Sandbox::scripted(b"up^");
    // Whether the real perf may count depends on the machine.
    sandbox.write_script(
        "bin/perf",
        r#"case "$*" in
*bogus*) echo 'unknown event' >&2; exit 1 ;;
*true) exit ;;
esac
seen="$4 $(ps -o args= -p "$6")"
trap 'echo "$seen" >"$8"; exit' INT
touch attached
while kill -0 $PPID; do sleep 0.1; done"#,
    );
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let start = |events| {
        let line = format!(
            "--elf guest.elf --out run --timeout 120 --host-perf --host-perf-events {events}"
        );
        sandbox.command(&words(&line)).env("PATH", &path).spawn().unwrap()
    };
    Printed::expecting(1, start("bogus").wait_with_output().unwrap())
        .says(&["unknown event", "--host-time"]);
    let qperf = start("cycles");
    wait_until("perf's start", || sandbox.path("attached").exists());
    sandbox.await_bytes("run/console.log", 1);
    interrupt(qperf);
    assert!(sandbox.read("run/host-perf.csv").starts_with("cycles qemu-system-riscv64 "));
}

#[track_caller]
fn analyzer(sandbox: &Sandbox, status: i32, line: &str) -> Printed {
    let mut cargo = Command::new(env!("CARGO"));
    // With --package, cargo would choose other features and build the dependencies again.
    cargo.args(["run", "--quiet", "--bin", "qperf-analyzer", "--manifest-path"]);
    cargo.arg(repo_root().join("Cargo.toml")).arg("--").args(words(line));
    Printed::expecting(status, cargo.current_dir(sandbox.path("")).output().unwrap())
}

/// One record of a version 3 file, for addresses of 32 bits.
fn record(stack: &[u64]) -> Vec<u8> {
    let address = |&address: &u64| [&[252][..], &(address as u32).to_le_bytes()].concat();
    let (time, sp_fp_cpu, walked_and_depth) = (vec![9], vec![0; 3], vec![1, stack.len() as u8]);
    let head = [time, address(&stack[0]), sp_fp_cpu, walked_and_depth];
    head.into_iter().chain(stack.iter().map(address)).flatten().collect()
}

#[test]
fn the_analyzer_resolves_and_compares_version_3_recordings() {
    let sandbox = Sandbox::scripted(b"~^");
    let elf = ElfArgument { path: sandbox.path("guest.elf"), address: None };
    let symbols = Binary::open_all(&[elf]).unwrap()[0].0.symbols().symbols;
    let find = |name: &str| symbols.iter().find(|symbol| symbol.names[0] == name).unwrap();
    // The caller's last instruction is the call, so it returns to the next function.
    let called = record(&[find("work").start, find("guest_main").end]);
    sandbox.objcopy(&["--strip-debug", "guest.elf"]);
    sandbox.write("old.bin", [called.repeat(2), record(&[find("hang").start])].concat());
    sandbox.write("new.bin", [&called.repeat(6), &called[..9]].concat());

    let printed = analyzer(&sandbox, 0, "-e guest.elf old.bin old.folded");
    assert_eq!(sandbox.read("old.folded"), "guest_main;work 2\nhang 1\n");
    assert!(!printed.stderr.contains("guest.elf"), "{}", printed.stderr);
    analyzer(&sandbox, 0, "resolve --elf guest.elf new.bin new.folded").says(&["after 6 sample"]);
    analyzer(&sandbox, 1, "resolve --elf guest.elf old.folded x").says(&["not a qperf recording"]);

    let diff = "diff --baseline old.folded --compare new.folded --flamegraph";
    let table = analyzer(&sandbox, 0, &format!("{diff} diff.svg")).stdout;
    assert!(table.starts_with("3 to 6: ") && table.contains("  work\n"), "{table}");
    assert!(sandbox.read("diff.svg").contains("guest_main"));
    analyzer(&sandbox, 1, &format!("{diff} old.folded")).says(&["is an input"]);
}
