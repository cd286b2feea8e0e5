//! QEMU commands as kernels' makefiles have them.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::QEMU;
use crate::markers::work_per_phase;
use crate::support::{Printed, Sandbox, unhurried};

const MARKERS: &str = "--timeout 60 --start-marker GO --stop-marker END";

fn run(sandbox: &Sandbox, status: i32, flags: &str, options: &str) -> Printed {
    let line = format!("--out run {flags} -- {QEMU} {options}");
    sandbox.exits(status, &unhurried(&Vec::from_iter(line.split_whitespace())))
}

fn marked() -> Sandbox {
    Sandbox::scripted(b"~GO~~END")
}

#[test]
fn a_qemu_that_would_stay_ends_with_its_guest() {
    let sandbox = marked();
    for options in
        ["-no-shutdown", "-no-reboot --no-shutdown", "-action reboot=shutdown,shutdown=pause"]
    {
        run(&sandbox, 0, MARKERS, options);
        assert_eq!(sandbox.json("run/run.json")["end"]["reason"], "guest_exited", "{options}");
    }
}

#[test]
fn a_command_that_allows_tcg_runs_under_it() {
    let sandbox = marked();
    for options in ["-machine accel=kvm:tcg", "-accel kvm -accel tcg"] {
        run(&sandbox, 0, MARKERS, options).says(&["allows kvm or TCG; it runs under TCG"]);
        assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    }
}

#[test]
fn the_console_is_found_beside_a_monitor_and_in_a_config_file() {
    let sandbox = marked();
    let stdio = "[chardev \"io\"]\n  backend = \"stdio\"\n  mux = \"on\"\n";
    sandbox.write("console.cfg", stdio);
    sandbox.write("monitor.cfg", format!("{stdio}\n# The monitor.\n[mon]\n  chardev = \"io\"\n"));
    for options in [
        "-chardev stdio,id=io -mon chardev=io",
        "-chardev stdio,id=io -mon io -serial file:serial.log",
        "-chardev stdio,id=io,mux=on -mon chardev=io -serial chardev:io",
        "-readconfig monitor.cfg",
        "-readconfig console.cfg -serial chardev:io",
    ] {
        run(&sandbox, 0, MARKERS, options);
        assert_eq!(work_per_phase(&sandbox), [1, 2, 0], "{options}");
    }
    let typed = "--timeout 60 --shell-prefix $ --workload ls";
    run(&sandbox, 2, typed, "-readconfig monitor.cfg").says(&["the console is elsewhere"]);
    sandbox.write("kvm.cfg", "[accel]\n  accel = \"kvm\"\n");
    run(&sandbox, 1, MARKERS, "-readconfig kvm.cfg").says(&["asks for kvm"]);
}

#[test]
fn markers_in_a_serial_ports_file_are_found_beside_another_port_on_stdio() {
    let sandbox = marked();
    run(&sandbox, 0, MARKERS, "-serial file:first.log -serial stdio").says(&["running again"]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);

    let sandbox = Sandbox::with(&Build::new(Target::X86_64, "counts.S"));
    let ports = ["--qemu-arg=-debugcon stdio", "--qemu-arg=-serial file:serial.log"];
    let flags = ["--exact", "--start-at=hot", "--stop-marker=END", "--qemu-arg=-bios qboot.rom"];
    sandbox.profile(0, &[&ports[..], &flags].concat());
    assert_eq!(sandbox.hotspots("workload", "own")["hot"], 6_000_003);
}

#[test]
fn a_console_on_a_port_that_is_not_read_is_named() {
    let printed = run(&marked(), 4, MARKERS, "-serial null -serial stdio");
    printed.says(&["the console is empty: the first serial port goes to null"]);
}

#[test]
fn the_elf_is_found_in_every_spelling() {
    let (sandbox, qemu) = (marked(), QEMU.trim_end_matches(" -kernel guest.elf"));
    sandbox.write("a,b.elf", sandbox.bytes("guest.elf"));
    for option in [
        "-M kernel=a,,b.elf",
        "-device driver=loader,file=a,,b.elf",
        r#"-device {"driver":"loader","file":"a,b.elf"}"#,
        "-M firmware=guest.elf",
    ] {
        let qemu = if option.contains("firmware") { &qemu.replace("-bios none", "") } else { qemu };
        let line = format!("--out run {MARKERS} -- {qemu} {option}");
        sandbox.exits(0, &unhurried(&Vec::from_iter(line.split_whitespace())));
        assert_eq!(work_per_phase(&sandbox), [1, 2, 0], "{option}");
    }
}

#[test]
fn a_kernels_own_dash_is_no_option() {
    let printed = run(&marked(), 0, MARKERS, "-append -S");
    assert!(!printed.stderr.contains("the guest waits"), "{}", printed.stderr);
}

#[test]
fn a_guest_that_waits_for_a_debugger_gets_a_hint() {
    let sandbox = marked();
    let mut qperf =
        sandbox.command(&Vec::from_iter(format!("--timeout 1 -- {QEMU} -S").split(' ')));
    let said = String::from_utf8(qperf.output().unwrap().stderr).unwrap();
    assert!(said.contains("with -S, the guest waits"), "{said}");
}

#[test]
fn smp_applies_to_a_command() {
    let sandbox = Sandbox::with(
        &Build::new(Target::Riscv64, "harts.c").flags(&["-DLENGTH=1000000", "-DHARTS=3"]),
    );
    run(&sandbox, 0, "--timeout 60 --smp 3 --group-by cpu", "-smp sockets=1,cores=1");
    let folded = sandbox.folded("run/stack.folded");
    assert!(["cpu 0", "cpu 1", "cpu 2"].iter().all(|cpu| folded.with(cpu).total() > 0));
}
