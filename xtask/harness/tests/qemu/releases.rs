//! The same build on older and newer QEMU releases than the one on PATH.

use qperf_ci::guests::{Build, Compiler};
use qperf_ci::{QemuRelease, Target};

use crate::caches::assert_known_misses;
use crate::counts::assert_shares;
use crate::one_phase::assert_cut_at_senders;
use crate::placement::assert_harts_are_told_apart;
use crate::stacks::{calls, is_right, percent_right};
use crate::support::{Sandbox, text, tools};

fn qemu(release: QemuRelease, target: Target) -> String {
    text(&tools().qemu_release(release, target).unwrap())
}

#[test]
#[ignore = "downloads QEMU"]
fn the_newest_qemu_gives_right_stacks_shares_and_counts() {
    for target in Target::ALL {
        let qemu = qemu(QemuRelease::V11_1, target);
        let sandbox = Sandbox::with(&calls(target, Compiler::Clang, false, true));
        sandbox.profile(0, &["--qemu", &qemu, "--period", "53"]);
        assert!(
            sandbox.json("run/report.json")["qemu_version"].as_str().unwrap().starts_with("11.1")
        );
        percent_right(&sandbox.folded("run/stack.folded"), is_right, target.name());

        let sandbox = Sandbox::with(&Build::new(target, "counts.S"));
        sandbox.profile(
            0,
            &[
                "--qemu",
                &qemu,
                "--period",
                "251",
                "--exact",
                "--start-at",
                "hot",
                "--stop-marker",
                "END",
            ],
        );
        assert_shares(&sandbox, target.name());
        assert_eq!(sandbox.hotspots("workload", "own")["hot"], 6_000_003, "{}", target.name());
    }
    assert_harts_are_told_apart(&["--qemu", &qemu(QemuRelease::V11_1, Target::Riscv64)]);
}

#[test]
#[ignore = "downloads QEMU"]
fn other_releases_give_the_same_misses_and_cuts() {
    for target in [Target::Riscv64, Target::Aarch64, Target::X86_64] {
        let [oldest, newest] = [QemuRelease::V7_2, QemuRelease::V11_1].map(|it| qemu(it, target));
        assert_known_misses(target, &["--qemu", &oldest]);
        assert_known_misses(target, &["--qemu", &newest, "--only", "workload"]);
        assert_cut_at_senders(target, &["--qemu", &newest]);
    }
}
