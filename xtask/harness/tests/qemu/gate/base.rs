//! `check --base`: which commits are compared, and under which config.

use std::fs;

use super::project::{Project, SHARED_KEYS, SLOWER};
use crate::support::{Printed, text};

const BLAME: &str = "the same work in workload costs 0.30% more (+6,0";

/// `check` must pass while the kernel is as committed, and fail once it is slower. It gets the status
/// to expect.
fn assert_both_verdicts(project: &Project, check: impl Fn(i32) -> Printed) {
    project.commit("the base");
    check(0).shows(&["no change"]);
    project.kernel(&[SLOWER]);
    check(3).shows(&["checksum", "+6,000"]).says(&[BLAME]);
}

#[test]
fn uncommitted_changes_are_judged_and_no_file_of_the_users_is_touched() {
    let project = Project::new();
    project.kernel(&[SLOWER]);
    project.write("staged", "mine");
    project.git("add staged");
    project.write("untracked", "mine");
    project.sandbox.write_script("repo/.git/hooks/post-checkout", "echo >>\"$BUILDS\"");
    let before = project.files();
    project.exits(3, "check --base HEAD --schedules 1").says(&[BLAME]);
    assert!(project.files() == before && project.is_tidy());
    assert_eq!(project.take_builds(), 2);

    let head = &project.git("rev-parse HEAD")[..10];
    let summary = project.read("target/qperf/check/summary.md");
    assert!(summary.contains(&format!("{head}+changes was compared with {head}")), "{summary}");
    assert!(summary.contains("Call path: "), "{summary}");
}

#[test]
fn an_absolute_elf_is_the_bases_own() {
    let project = Project::new();
    let keys = SHARED_KEYS.replace("out/kernel", &format!("{}/out/kernel", project.root()));
    project.write("qperf.toml", &format!("{keys}[case.a]"));
    assert_both_verdicts(&project, |status| project.exits(status, "check --base HEAD"));
}

#[test]
fn a_named_config_works_in_the_repository_and_outside_it() {
    for config in ["ci/gate.toml", "../gate.toml"] {
        let project = Project::new();
        project.write(config, &project.read("qperf.toml"));
        project.git("rm qperf.toml");
        let arguments = format!("check --base HEAD --config {config}");
        assert_both_verdicts(&project, |status| project.exits(status, &arguments));
    }
}

#[test]
fn it_works_from_a_subfolder_with_a_config_of_its_own_or_without() {
    let own = SHARED_KEYS.replace("source", "../source") + "[case.a]";
    for (name, content) in [("os/qperf.toml", own.as_str()), ("os/main.c", "")] {
        let project = Project::new();
        project.write(name, content);
        assert_both_verdicts(&project, |status| {
            let mut qperf = project.qperf("check --base HEAD --out results");
            let output = qperf.current_dir(project.sandbox.path("repo/os")).output().unwrap();
            assert!(project.sandbox.path("repo/os/results/summary.md").exists());
            Printed::expecting(status, output)
        });
    }
}

#[test]
fn a_makefile_builds_and_boots_each_side() {
    let project = Project::new();
    let qemu = "qemu-system-riscv64 -M virt -bios none -nic none -nographic -kernel";
    project.write(
        "Makefile",
        &format!("qemu: out\n\t{qemu} $(CURDIR)/out\nout: source.elf\n\tcp $< $@\n"),
    );
    // Symbols from elsewhere do not show where the kernel is built.
    project.sandbox.write("library/README", "");
    let library = text(&project.sandbox.path("library"));
    let config = format!("[case.a]\ncommand = ['make', 'qemu']\nsymbols = '{library}'");
    project.write("qperf.toml", &config);
    assert_both_verdicts(&project, |status| project.exits(status, "check --base HEAD"));
}

#[test]
fn a_submodule_is_built_as_the_base_has_it() {
    let (project, module) = (Project::new(), Project::new());
    project.git(&format!("-c protocol.file.allow=always submodule add '{}' os", module.root()));
    project.write("qperf.toml", &(SHARED_KEYS.replace("source", "os/source") + "[case.a]"));
    project.commit("the base");
    module.kernel(&[SLOWER]);
    module.commit("slower");
    project.git("-C os pull --ff-only");
    project.commit("a newer submodule");
    let before = project.files();
    project.exits(3, "check --base HEAD^").says(&[BLAME]);
    assert!(project.files() == before && project.is_tidy());
}

#[test]
fn a_new_case_is_reported_as_new_and_the_others_are_still_judged() {
    let project = Project::new();
    let config = project.read("qperf.toml") + "[case.b]\nelf = 'new.elf'\n";
    project.write("qperf.toml", &config);
    fs::copy(project.sandbox.path("repo/source.elf"), project.sandbox.path("repo/new.elf"))
        .unwrap();
    project.exits(0, "check --base HEAD").says(&["does not have this case"]);
    let summary = project.read("target/qperf/check/summary.md");
    assert!(summary.contains("qperf a: passed") && summary.contains("qperf b: new"), "{summary}");

    project.kernel(&[SLOWER]);
    project.write("qperf.toml", &(config + "[[case.b.limit]]\nmax = 1000"));
    project
        .exits(3, "check --base HEAD")
        .says(&["case a: the same work in workload costs", "case b: workload is"]);
}

#[test]
fn a_renamed_function_is_new_and_a_renamed_case_is_not() {
    let project = Project::new();
    let limit = "[case.b]\n[[case.b.limit]]\nfunction = 'digest'\nrelative = '1%'";
    project.write("qperf.toml", &format!("{SHARED_KEYS}{limit}"));
    project.kernel(&["-Dchecksum=digest"]);
    project.exits(0, "check --base HEAD").says(&["digest in workload is new"]);
    project.kernel(&["-Dchecksum=digest", SLOWER]);
    project.exits(3, "check --base HEAD").says(&[BLAME]);
}

#[test]
fn the_pull_request_that_adds_the_config_is_judged_if_the_base_can_run_it() {
    let project = Project::new();
    let config = project.read("qperf.toml");
    project.git("rm qperf.toml source.elf");
    project.commit("no kernel");
    project.kernel(&[]);
    project.commit("no config");
    project.write("qperf.toml", &config);
    project.kernel(&[SLOWER]);
    project.commit("the gate");
    project.exits(3, "check --base HEAD~1").says(&[BLAME]);
    project
        .exits(0, "check --base HEAD~2")
        .shows(&["case a: new"])
        .says(&["the base has no config"]);
}

#[test]
fn a_changed_filter_applies_to_both_sides() {
    let project = Project::new();
    project.write("qperf.toml", &(project.read("qperf.toml") + "ignore = 'reply'"));
    project.kernel(&[SLOWER]);
    project
        .exits(3, "check --base HEAD")
        .says(&["1.50% more", "case a@before: the same work in workload costs"]);
}

#[test]
fn a_cached_base_gives_the_same_diff_and_serves_only_the_same_commit_and_job() {
    let project = Project::new();
    project.kernel(&[SLOWER]);
    let is_cached = || project.exits(3, "check --base HEAD").stderr.contains("is cached");
    assert!(!is_cached());
    let diff = project.read("target/qperf/check/a/diff.md");
    assert!(is_cached());
    assert_eq!(project.read("target/qperf/check/a/diff.md"), diff);
    project.write("qperf.toml", &(project.read("qperf.toml") + "max-depth = 9"));
    assert_eq!([is_cached(), is_cached()], [false, true]);
    project.git("commit --allow-empty --message later");
    assert_eq!([is_cached(), is_cached()], [false, true]);
}

#[test]
fn a_kernel_is_never_compared_with_itself() {
    let project = Project::new();
    let outside = project.sandbox.path("kernel.elf");
    fs::copy(project.sandbox.path("repo/source.elf"), &outside).unwrap();
    project.write("qperf.toml", &format!("[case.a]\nelf = '{}'", text(&outside)));
    project.commit("the base");
    project.exits(1, "check --base HEAD").says(&["compared with itself"]);

    let build = format!("\nbuild = 'cp source.elf {}'", text(&outside));
    project.write("qperf.toml", &(project.read("qperf.toml") + &build));
    project.commit("a build that writes outside");
    project.sandbox.write("kernel.elf", "the user's own build");
    project.exits(1, "check --base HEAD").says(&["would overwrite yours"]);
    assert_eq!(project.sandbox.read("kernel.elf"), "the user's own build");
}

#[test]
fn firmware_from_outside_the_repository_may_be_named_beside_the_kernel() {
    let project = Project::new();
    let outside = project.sandbox.path("firmware.elf");
    fs::copy(project.sandbox.path("repo/source.elf"), &outside).unwrap();
    project.write("qperf.toml", &format!("{SHARED_KEYS}[case.a]\nsymbols = '{}'", text(&outside)));
    assert_both_verdicts(&project, |status| project.exits(status, "check --base HEAD"));
}

#[test]
fn an_edit_that_git_is_told_to_overlook_is_a_part_of_the_change() {
    for mark in ["--assume-unchanged", "--skip-worktree"] {
        let project = Project::new();
        project.git(&format!("update-index {mark} source.elf"));
        let has_edits = || project.read("target/qperf/check/summary.md").contains("+changes");
        project.exits(0, "check --base HEAD").shows(&["no change"]);
        assert!(!has_edits());
        project.kernel(&[SLOWER]);
        project.exits(3, "check --base HEAD").says(&[BLAME]);
        assert!(has_edits());
    }
}

#[test]
fn a_file_that_a_sparse_checkout_leaves_out_is_not_taken_for_deleted() {
    let project = Project::new();
    project.git("update-index --skip-worktree source.elf");
    fs::remove_file(project.sandbox.path("repo/source.elf")).unwrap();
    project.exits(0, "check --base HEAD").shows(&["no change"]);
}

#[test]
fn a_base_that_is_missing_or_does_not_build_is_an_error() {
    let project = Project::new();
    project.exits(1, "check --base mian").says(&["no commit \"mian\""]);
    project.git("rm source.elf");
    project.commit("broken");
    project.kernel(&[]);
    project.exits(1, "check --base HEAD").says(&["could not be measured", "the build failed"]);
    assert!(project.is_tidy());
}

#[test]
fn a_base_that_has_moved_on_gives_way_to_the_fork_point() {
    let project = Project::new();
    project.kernel(&[SLOWER]);
    project.commit("slower");
    project.git("switch --create topic HEAD^");
    project.exits(0, "check --base main").shows(&["no change"]).says(&["where the two diverge"]);
    project.kernel(&[SLOWER]);
    for base in ["main", "main..."] {
        project.exits(3, &format!("check --base {base}")).says(&[BLAME]);
    }
}

#[test]
fn a_plain_diff_of_a_checks_runs_leaves_its_verdict() {
    let project = Project::new();
    project.kernel(&[SLOWER]);
    project.exits(3, "check --base HEAD");
    let before = project.sandbox.contents("repo/target/qperf/check");
    project.exits(0, "diff check/a@base check/a").shows(&["+6,000", "target/qperf/diff/diff.md"]);
    assert!(project.sandbox.contents("repo/target/qperf/check") == before);

    let results = project.sandbox.json("repo/target/qperf/check/results.json");
    let figure = &results["cases"][0]["figures"][0];
    let base = figure["base"].as_u64().unwrap();
    let expected = serde_json::json!({ "name": "workload", "base": base, "new": base + 6000, "change": 6000, "error": 0 });
    assert!(*figure == expected && base / 1000 == 2000, "{figure}");
}
