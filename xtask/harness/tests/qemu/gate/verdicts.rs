//! Runs that look faster, or no slower, than their baseline and must not pass for that.

use qperf_ci::guests::Build;
use qperf_ci::{Target, repo_root};

use crate::support::{Printed, Sandbox, scripted};

fn configure(sandbox: &Sandbox, keys: &str) {
    sandbox.write("qperf.toml", format!("elf = 'guest.elf'\nperiod = 10000\n[case.a]\n{keys}"));
}

/// With the case `a`, which has these keys, and its baseline.
fn saved(guest: &Build, keys: &str) -> Sandbox {
    let sandbox = Sandbox::with(guest);
    configure(&sandbox, keys);
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox
}

#[track_caller]
fn check(sandbox: &Sandbox, status: i32, guest: &Build) -> Printed {
    sandbox.build("guest.elf", guest);
    let printed = sandbox.exits(status, &["check"]);
    let summary = sandbox.read("target/qperf/check/summary.md");
    assert_eq!(summary.contains("passed"), status == 0, "{summary}");
    printed
}

#[test]
fn a_guest_that_ends_inside_its_workload_is_broken() {
    let sandbox = saved(&scripted(b"{~~}"), "");
    check(&sandbox, 4, &scripted(b"{~%")).says(&["stop was the hook", "reset itself"]);
    check(&sandbox, 4, &scripted(b"{~")).says(&["stop was the hook", "ended with status 0"]);
}

#[test]
fn a_guest_without_its_start_hook_is_broken() {
    let sandbox = saved(&scripted(b"{~~}"), "");
    check(&sandbox, 4, &scripted(b"~}")).says(&["start was the hook", "without reaching"]);
}

#[test]
fn a_guest_that_fails_or_resets_after_its_workload_is_broken() {
    let sandbox = saved(&scripted(b"{~}"), "");
    check(&sandbox, 4, &scripted(b"{~}@")).says(&["reported a panic"]);
    check(&sandbox, 4, &scripted(b"{~}%")).says(&["reset itself"]);
}

#[test]
fn a_failing_status_is_broken_unless_it_is_the_stated_one() {
    let guest = |macros| Build::new(Target::Riscv64, "gives_up.c").flags(macros);
    let (whole, failing) = (guest(&["-DLENGTH=1000000"]), guest(&["-DLENGTH=20000", "-DSTATUS=7"]));
    let sandbox = saved(&whole, "qemu-arg = '-semihosting'");
    check(&sandbox, 4, &failing).says(&["ended with status 7", "guest-status = 7"]);
    configure(&sandbox, "qemu-arg = '-semihosting'\nguest-status = 7");
    check(&sandbox, 4, &whole).says(&["was to end with status 7"]);
    check(&sandbox, 1, &failing).says(&["a fall of over half"]);
    check(&sandbox, 0, &guest(&["-DLENGTH=1000000", "-DSTATUS=7"]));

    sandbox.profile(0, &["--qemu-arg=-semihosting"]);
    sandbox.profile(4, &["--qemu-arg=-semihosting", "--guest-status", "0"]);
}

#[test]
fn a_guest_that_boots_again_is_broken() {
    let command = "command = ['qemu-system-riscv64', '-M', 'virt', '-bios', 'none', '-nic', 'none', \
                   '-nographic', '-kernel', 'guest.elf']\npost-timeout = 0.2";
    let sandbox = saved(&scripted(b"{~}^"), command);
    check(&sandbox, 4, &scripted(b"{~}%")).says(&["reset itself and booted again"]);
}

#[test]
fn a_failing_status_on_both_sides_is_no_pass_and_no_baseline() {
    let failing =
        Build::new(Target::Riscv64, "gives_up.c").flags(&["-DLENGTH=20000", "-DSTATUS=1"]);
    let sandbox = Sandbox::with(&failing);
    configure(&sandbox, "qemu-arg = '-semihosting'");
    sandbox.exits(4, &["check", "--save-baseline"]).says(&["guest-status = 1"]);
    assert!(!sandbox.path("qperf-baselines/a.toml").exists());
    let sandbox = saved(&failing, "qemu-arg = '-semihosting'\nguest-status = 1");
    check(&sandbox, 0, &failing);
    configure(&sandbox, "qemu-arg = '-semihosting'");
    check(&sandbox, 4, &failing);
}

#[test]
fn a_guest_that_resets_under_one_schedule_of_ten_has_failed() {
    let sandbox = saved(&scripted(b"{~}"), "schedules = 10");
    sandbox.build("resets.elf", &scripted(b"{~}%"));
    // The seed tells the fourth schedule's QEMU from the others.
    let script = "case $* in *'-seed 4 '*) set -- \"$@\" -kernel \"$FOURTH\";; esac\nexec qemu-system-riscv64 \"$@\"";
    sandbox.write_script("qemu-system-riscv64", script);
    configure(&sandbox, "schedules = 10\nqemu = './qemu-system-riscv64'");
    let check = |status, fourth| {
        Printed::expecting(
            status,
            sandbox.command(&["check"]).env("FOURTH", fourth).output().unwrap(),
        )
    };
    check(0, "guest.elf");
    check(4, "resets.elf").says(&["under schedule 3, the guest reset itself"]);
}

#[test]
fn work_that_a_buffered_console_puts_before_the_start_marker_is_held() {
    let markers = "start-marker = 'BEGIN'\nstop-marker = 'END'";
    let sandbox = saved(&scripted(b"~BEGIN\nresult\nEND\n"), markers);
    check(&sandbox, 0, &scripted(b"~BEGIN\nresult\nEND\n"));
    check(&sandbox, 3, &scripted(b"~~BEGIN\nresult\nEND\n")).says(&["the same work in boot"]);
    let sandbox = saved(&scripted(b"~BEGIN\n~END\n"), markers);
    check(&sandbox, 0, &scripted(b"~~BEGIN\n~END\n"));
}

#[test]
fn the_total_is_held_beside_limits_on_its_fall_or_on_other_figures() {
    for limit in ["shrink = '20%'", "phase = 'boot'\nrelative = '1%'"] {
        let sandbox = saved(&scripted(b"~{~}"), &format!("[[case.a.limit]]\n{limit}"));
        check(&sandbox, 0, &scripted(b"~{~}"));
        check(&sandbox, 3, &scripted(b"~{~~~}")).says(&["200.00% more", "the limit is +0.1%"]);
    }
}

#[test]
fn a_total_of_samples_that_a_filter_picked_has_the_error_of_sampling() {
    let guest = scripted(b"{~}");
    let sandbox = saved(&guest, "exact = false\ncpu = 0\n[[case.a.limit]]\nrelative = '5%'");
    check(&sandbox, 1, &guest).says(&["finer than the measurement"]);
    // Each side has 200 samples, and 3 · √400 is 60.
    let figure = &sandbox.json("target/qperf/check/results.json")["cases"][0]["figures"][0];
    assert_eq!(figure["error"].as_u64().unwrap() / 10_000, 60);
    configure(&sandbox, "exact = false\ncpu = 0\n[[case.a.limit]]\nrelative = '40%'");
    check(&sandbox, 0, &guest);
}

#[test]
fn a_large_fall_passes_only_within_a_lower_bound() {
    let (sandbox, tenth) = (saved(&scripted(b"{~~~~~~~~~~}"), ""), scripted(b"{~}"));
    check(&sandbox, 0, &scripted(b"{~~~~~~}")).says(&["-40.00%", "save the baseline again"]);
    check(&sandbox, 1, &tenth).says(&["90.00% less", "still does its work"]);
    for (bound, status) in [
        ("shrink = '89%'", 3),
        ("shrink = '91%'", 0),
        ("min = 2_001_000", 3),
        ("min = 2_000_000", 0),
    ] {
        configure(&sandbox, &format!("[[case.a.limit]]\n{bound}"));
        check(&sandbox, status, &tenth);
    }
}

#[test]
fn a_top_level_limit_holds_beside_those_of_a_case() {
    let limits = "[[case.a.limit]]\nphase = 'boot'\nrelative = '1%'\n[[limit]]\nrelative = '1%'";
    let sandbox = saved(&scripted(b"~{~}"), limits);
    check(&sandbox, 3, &scripted(b"~{~~}")).says(&["case a: the same work in workload costs"]);
    check(&sandbox, 3, &scripted(b"~~{~}")).says(&["case a: the same work in boot"]);
}

#[test]
fn a_job_that_changed_since_its_baseline_is_refused_by_the_difference() {
    let markers = "start-marker = 'A'\nstop-marker = 'C'\n";
    let sandbox = saved(&scripted(b"A~B~C"), markers);
    for (keys, difference) in [
        (markers.replace('A', "B"), "start changed from the marker \"A\" to the marker \"B\""),
        (markers.replace('C', "B"), "stop changed from the marker \"C\" to the marker \"B\""),
        (format!("{markers}remove = '^work$'"), "filters changed from none to --remove=^work$"),
        (format!("{markers}replace = 'work=rest'"), "--replace=work=rest"),
        (format!("{markers}cpu = 0"), "--cpu=0"),
        (format!("{markers}ignore = 'work'"), "ignore"),
        (format!("{markers}smp = 2"), "vCPUs changed from 1 to 2"),
    ] {
        configure(&sandbox, &keys);
        sandbox.exits(1, &["check"]).says(&[difference]);
    }
}

#[test]
fn another_typed_command_is_refused() {
    let typed =
        |command| format!("shell-prefix = 'sh>'\nworkload = '{command}'\npost-timeout = 0.1");
    let sandbox = saved(&scripted(b"$"), &typed("work; work"));
    configure(&sandbox, &typed("work"));
    sandbox.exits(1, &["check"]).says(&["typed command changed from \"work; work\" to \"work\""]);
}

#[test]
fn a_change_that_no_edit_explains_gets_more_schedules() {
    let guest = |length| Build::new(Target::Riscv64, "waits.c").flags(&["-g", length]);
    let sandbox = saved(&guest("-DLENGTH=20"), "ignore = 'wait_for_last_tick'");
    check(&sandbox, 3, &guest("-DLENGTH=200")).shows(&["means over 5 schedules"]);
    let printed = check(&sandbox, 0, &guest("-DLENGTH=20"));
    assert!(!printed.stdout.contains("schedules"), "{}", printed.stdout);
}

#[test]
fn a_last_metric_without_a_newline_counts() {
    let limit = "[[case.a.limit]]\nmetric = 'reads'\nabsolute = 0";
    let sandbox = saved(&scripted(b"{~}QPERF_METRIC reads=1\n"), limit);
    check(&sandbox, 3, &scripted(b"{~}QPERF_METRIC reads=1\nQPERF_METRIC reads=2"))
        .says(&["metric reads is 2"]);
}

#[test]
fn a_metric_with_the_name_of_a_counter_is_an_error() {
    let sandbox = saved(&scripted(b"{|}"), "[[case.a.limit]]\nmetric = 'kicks'\nabsolute = 0");
    check(&sandbox, 1, &scripted(b"{||}QPERF_METRIC kicks=1\n")).says(&["\"kicks\" is both"]);
}

#[test]
fn workloads_after_the_first_are_held_too() {
    let sandbox = saved(&scripted(b"{~}{~}"), "");
    check(&sandbox, 0, &scripted(b"{~}{~}"));
    check(&sandbox, 3, &scripted(b"{~}{~~}"))
        .says(&["case a: the same work in benchmark workload costs 50.00% more"]);
}

#[test]
fn a_limit_on_the_end_repeats_or_else_is_refused() {
    let limits = ["post", "run"].map(|it| format!("[[limit]]\nphase = '{it}'\nabsolute = 0\n"));
    let lingerer = Build::new(Target::Riscv64, "lingerer.c").flags(&["-DLENGTH=200000"]);
    let sandbox = saved(&lingerer, &limits.concat());
    for _ in 0..8 {
        check(&sandbox, 0, &lingerer);
    }
    let sandbox = saved(&scripted(b"{~}^"), "post-timeout = 0.1");
    configure(&sandbox, &format!("post-timeout = 0.1\n{}", limits[0]));
    sandbox.exits(1, &["check"]).says(&["lasts until post-timeout"]);
}

#[test]
fn an_error_leaves_no_earlier_verdict_behind() {
    let guest = scripted(b"{~}");
    let sandbox = saved(&guest, "");
    for mistake in ["perod = 1", "build = 'false'"] {
        configure(&sandbox, "");
        check(&sandbox, 0, &guest);
        configure(&sandbox, mistake);
        check(&sandbox, 1, &guest);
        assert!(sandbox.read("target/qperf/check/junit.xml").contains("<error "), "{mistake}");
        assert_eq!(sandbox.json("target/qperf/check/bencher.json"), serde_json::json!({}));
    }
    assert!(!sandbox.path("target/qperf/check/a/diff.md").exists());
}

#[test]
fn a_baseline_never_replaces_another_file() {
    let (sandbox, config) =
        (Sandbox::scripted(b"~"), "baselines = '.'\n[case.qperf]\nelf = 'guest.elf'");
    sandbox.write("qperf.toml", config);
    sandbox.exits(1, &["check", "--save-baseline"]).says(&["qperf.toml is not a baseline"]);
    assert_eq!(sandbox.read("qperf.toml"), config);
}

#[test]
fn junit_has_each_reason_as_text_and_no_name_twice() {
    let limits = "[[limit]]\nrelative = '1%'\n[[limit]]\nabsolute = 5";
    let sandbox = saved(&scripted(b"{~}"), limits);
    check(&sandbox, 3, &scripted(b"{~~}"));
    let junit = sandbox.read("target/qperf/check/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let tests = Vec::from_iter(junit.descendants().filter(|node| node.has_tag_name("testcase")));
    assert!(tests.len() == 2 && tests[0].attribute("name") != tests[1].attribute("name"));
    for failure in tests.iter().map(|test| test.first_element_child().unwrap()) {
        assert!(failure.text().is_some_and(|reason| reason.contains("the limit is")));
        assert_eq!(failure.text(), failure.attribute("message"));
    }
}

#[test]
fn diff_gives_the_figures_and_the_verdict_of_check() {
    let sandbox = saved(&scripted(b"{~~}"), "replace = '^work$=renamed'");
    let diff = |status| {
        let sides = ["qperf-baselines/a.toml", "check/a"];
        sandbox
            .exits(status, &[&["diff"], &sides[..], &["--fail-above=0.1%", "--out=diff"]].concat())
    };
    check(&sandbox, 3, &scripted(b"{~~~}"));
    diff(3);
    let figures = sandbox.json("diff/diff.json");
    assert!(figures.to_string().contains("renamed"));
    assert_eq!(figures, sandbox.json("target/qperf/check/a/diff.json"));
    check(&sandbox, 4, &scripted(b"{~%"));
    diff(4);
}

#[test]
fn a_version_1_baseline_gates_and_says_what_it_cannot_check() {
    let fixture = repo_root().join("analyzer/tests/fixtures/baseline-v1.toml");
    let sandbox = Sandbox::new();
    sandbox.write("qperf-baselines/a.toml", std::fs::read(fixture).unwrap());
    configure(&sandbox, "");
    sandbox.build("guest.elf", &scripted(b"{}"));
    sandbox.exits(1, &["check"]).says(&["stored in version 1", "a fall of over half"]);
    sandbox.exits(0, &["check", "--accept", "a"]);
    check(&sandbox, 3, &scripted(b"{~}"));
    check(&sandbox, 4, &scripted(b"{%")).says(&["had a stop", "reset itself"]);
}

#[test]
fn a_workload_that_shrinks_and_newly_complains_is_no_gain() {
    let sandbox = saved(&scripted(b"{~~~~error count 0\n}"), "");
    check(&sandbox, 0, &scripted(b"{~~~error count 10\n}"));
    check(&sandbox, 1, &scripted(b"{~~~error: out of memory\n}")).says(&["out of memory"]);
    sandbox.exits(0, &["check", "--accept", "a"]);
}

#[test]
fn work_that_is_left_until_after_the_stop_is_no_gain() {
    let sandbox = saved(&scripted(b"{~~~~}"), "");
    check(&sandbox, 0, &scripted(b"{~~~}"));
    check(&sandbox, 1, &scripted(b"{~~~}~~")).says(&["work in post grew"]);
}

#[test]
fn a_tick_that_a_longer_boot_moves_into_the_workload_is_no_regression() {
    let guest = |boot: u32, length: u32| {
        let macros = [format!("-DBOOT={boot}"), format!("-DLENGTH={length}")];
        Build::new(Target::Riscv64, "one_tick.c").flags(&["-g", &macros[0], &macros[1]])
    };
    let sandbox = saved(&guest(1000, 100_000), "");
    check(&sandbox, 0, &guest(2000, 100_000));
    check(&sandbox, 3, &guest(1000, 100_300));
    check(&sandbox, 0, &guest(450_000, 100_000));
    check(&sandbox, 3, &guest(450_000, 103_000));
}

#[test]
fn a_longer_line_of_text_passes_within_the_limit_and_is_named_beyond_it() {
    let guest = |text: &str| scripted(format!("banner\n{{{text}\n~}}").as_bytes());
    let sandbox = saved(&guest("v1"), "");
    check(&sandbox, 0, &guest(&"v".repeat(60)));
    check(&sandbox, 3, &guest(&"v".repeat(400))).shows(&["calls put_byte more often"]);
}

#[test]
fn a_deleted_case_cannot_be_judged_until_its_baseline_is_deleted_too() {
    let sandbox = saved(&scripted(b"{~}"), "[case.b]");
    sandbox.write("qperf-baselines/notes.toml", "is_baseline = false");
    sandbox.exits(0, &["check"]);
    configure(&sandbox, "");
    sandbox.exits(1, &["check"]).shows(&["case a: passed"]).says(&["b.toml has no case"]);
    sandbox.exits(0, &["check", "--case", "a"]);
    std::fs::remove_file(sandbox.path("qperf-baselines/b.toml")).unwrap();
    sandbox.exits(0, &["check"]);
}
