//! Guests that end sooner than qperf can greet QEMU's monitor, which is what says how they ended.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::Sandbox;

/// Stands in for QEMU, and holds qperf still for longer than the guest takes, as a busy host can.
const HOLD_QPERF: &str = r#"case "$*" in *qperf-qmp*)
    kill -STOP $PPID
    { sleep 1; kill -CONT $PPID; } &
esac
exec qemu-system-riscv64 "$@""#;

#[test]
fn a_reset_and_a_panic_are_seen_however_late_qperf_listens() {
    let sandbox = Sandbox::scripted(b"A%");
    sandbox.write_script("late-qemu", HOLD_QPERF);
    sandbox.profile(0, &["--qemu", "./late-qemu"]);
    let description = sandbox.json("run/run.json")["end"]["description"].to_string();
    assert!(description.contains("the guest reset itself"), "{description}");

    sandbox.build("guest.elf", &Build::new(Target::Riscv64, "pvpanic.c"));
    let flags = ["--qemu", "./late-qemu", "--qemu-arg", "-device pvpanic-pci"];
    sandbox.profile(4, &flags).says(&["the guest reported a panic"]);
}

#[test]
fn a_guest_that_the_command_holds_is_not_started() {
    let sandbox = Sandbox::scripted(b"A");
    sandbox.profile(1, &["--qemu-arg", "-S", "--timeout", "1"]).says(&["did not start the guest"]);
}
