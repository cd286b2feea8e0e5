//! Cases that run side by side, on one machine or in the jobs of a CI matrix.

use std::fs;

use qperf_ci::repo_root;

use super::project::{Project, SLOWER};
use crate::support::{Sandbox, scripted};

/// Of the cases `a`, `b` and `c`, only `b` has become slower.
fn three_cases() -> Project {
    let project = Project::new();
    project.sandbox.build("repo/other.elf", &scripted(b"{~}"));
    let config =
        "elf = 'other.elf'\n[case.a]\n[case.b]\nelf = 'source.elf'\n[case.c]\nperiod = 5000";
    project.write("qperf.toml", config);
    project.commit("the base");
    project.kernel(&[SLOWER]);
    project
}

#[test]
fn jobs_give_the_results_of_one_case_at_a_time() {
    let project = three_cases();
    let results = |flags| {
        project.exits(3, &format!("check --base HEAD --no-cache {flags}"));
        project.read("target/qperf/check/results.json")
    };
    assert_eq!(results("--jobs 3"), results(""));
}

#[test]
fn jobs_really_run_at_once() {
    let sandbox = Sandbox::scripted(b"{~}");
    // Each QEMU that is to run a guest waits for the other's turn to come.
    let meeting = "case $* in *-kernel*) touch came.$$\n\
                   for _ in $(seq 600); do [ $(ls came.* | wc -l) -ge 2 ] && break; sleep 0.1; done\n\
                   ls came.* | wc -l >>met;; esac\nexec qemu-system-riscv64 \"$@\"";
    sandbox.write_script("qemu-system-riscv64", meeting);
    sandbox.write(
        "qperf.toml",
        "elf = 'guest.elf'\nqemu = './qemu-system-riscv64'\n[case.a]\n[case.b]",
    );
    sandbox.exits(0, &["check", "--save-baseline", "--jobs", "2"]);
    assert_eq!(Vec::from_iter(sandbox.read("met").split_whitespace()), ["2", "2"]);
}

#[test]
fn cases_that_build_into_one_file_each_run_their_own_kernel() {
    let sandbox = Sandbox::new();
    sandbox.build("a", &scripted(b"{~}"));
    sandbox.build("b", &scripted(b"{~~}"));
    let case = |name| format!("[case.{name}]\nelf = 'guest.elf'\nbuild = 'cp {name} guest.elf'\n");
    sandbox.write("qperf.toml", case("a") + &case("b"));
    sandbox.exits(0, &["check", "--save-baseline", "--jobs", "2"]).says(&["runs alone"]);
    let totals = sandbox.json("target/qperf/check/bencher.json");
    let millions = |name: &str| totals[name]["instructions"]["value"].as_u64().unwrap() / 1_000_000;
    assert_eq!([millions("a/workload"), millions("b/workload")], [2, 4]);
}

#[test]
fn cases_that_share_a_link_or_a_file_of_readconfig_each_run_their_own_kernel() {
    let qemu = "command = ['qemu-system-riscv64', '-M', 'virt', '-bios', 'none', '-nic', 'none', '-nographic'";
    for (command, step) in
        [("'-kernel', 'k.elf']", "ln -sf"), ("'-readconfig', 'board.cfg']", "cp")]
    {
        let sandbox = Sandbox::new();
        sandbox.build("a", &scripted(b"{~}"));
        sandbox.build("b", &scripted(b"{~~}"));
        sandbox.write("board.cfg", "[machine]\nkernel = \"k.elf\"\n");
        let case = |name| format!("[case.{name}]\nelf = '{name}'\nbuild = '{step} {name} k.elf'\n");
        sandbox.write("qperf.toml", format!("{qemu}, {command}\n{}{}", case("a"), case("b")));
        sandbox.exits(0, &["check", "--save-baseline", "--jobs", "2"]);
        let totals = sandbox.json("target/qperf/check/bencher.json");
        let millions =
            |name: &str| totals[name]["instructions"]["value"].as_u64().unwrap() / 1_000_000;
        assert_eq!([millions("a/workload"), millions("b/workload")], [2, 4], "{command}");
    }
}

#[test]
fn shards_end_in_one_verdict_in_which_a_missing_one_never_passes() {
    let project = three_cases();
    project.exits(0, "check --base HEAD --shard 1/2 --out target/parts/1");
    project.exits(1, "check --merge target/parts").says(&["case b: no result"]);
    project.exits(3, "check --base HEAD --shard 2/2 --out target/parts/2");
    project
        .exits(3, "check --merge target/parts")
        .says(&["case b: the same work in workload costs"]);
    let summary = project.read("target/qperf/check/summary.md");
    assert!(summary.contains("# qperf failed\n\nCases: 1 regressed, 2 passed."), "{summary}");
    assert_eq!(project.read("target/qperf/check/junit.xml").matches("<testsuite ").count(), 3);

    project.kernel(&[]);
    project.exits(0, "check --base HEAD --shard 2/2 --out target/parts/2");
    project.exits(0, "check --merge target/parts");
    assert!(project.read("target/qperf/check/summary.md").contains("# qperf passed"));

    project.commit("later");
    project.exits(1, "check --merge target/parts").says(&["cannot use", "another commit"]);
    project.exits(0, "check --base HEAD --shard 2/2 --out target/parts/2");
    project.exits(1, "check --merge target/parts").says(&["another commit"]);
    project.write("target/parts/2/results.json", "{");
    project.exits(1, "check --merge target/parts").says(&["damaged"]);
    project.exits(2, "check --shard 3/2");
}

#[test]
fn version_1_of_the_results_and_of_the_history_still_opens() {
    let (sandbox, fixtures) = (Sandbox::new(), repo_root().join("analyzer/tests/fixtures"));
    sandbox.write("qperf.toml", "[case.a]");
    sandbox.write("part/results.json", fs::read(fixtures.join("results-v1.json")).unwrap());
    sandbox.exits(3, &["check", "--merge", "part"]).says(&["case a: workload is 2,006,"]);

    for extension in ["json", "toml"] {
        let step = fs::read(fixtures.join("step-v1").with_extension(extension)).unwrap();
        sandbox.write(&format!("target/qperf/_history/a/step.{extension}"), step);
    }
    sandbox.exits(0, &["runs", "--case", "a"]).shows(&["2,000,", "instructions in the workload"]);
}
