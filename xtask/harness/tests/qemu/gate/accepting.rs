//! A change is held to the base's gate, unless a maintainer accepts it.

use super::project::{Project, SHARED_KEYS, SLOWER};
use crate::support::scripted;

/// With this config, the change must pass as it is and fail once it is slower, until it is accepted.
#[track_caller]
fn assert_still_held(keys: &str) {
    let project = Project::new();
    project.write("qperf.toml", &format!("{SHARED_KEYS}{keys}"));
    project.exits(0, "check --base HEAD");
    project.kernel(&[SLOWER]);
    project.exits(3, "check --base HEAD").says(&["+6,000", "--accept "]);
    project.exits(0, "check --base HEAD --accept a");
}

#[test]
fn a_change_cannot_raise_its_own_limit() {
    assert_still_held("[case.a]\n[[case.a.limit]]\nrelative = '50%'");
}

#[test]
fn a_case_that_is_renamed_and_altered_is_not_new() {
    assert_still_held("[case.b]\nmax-depth = 9");
    assert_still_held("[case.b]\nstart-at = 'reply'");
}

#[test]
fn a_change_cannot_leave_its_own_slowdown_out() {
    assert_still_held("[case.a]\nignore = 'checksum'");
}

#[test]
fn a_case_that_the_change_deletes_is_tried_once_more() {
    let project = Project::new();
    project.sandbox.build("repo/other.elf", &scripted(b"{~}"));
    let other = "[case.other]\nelf = 'other.elf'\n";
    project.write("qperf.toml", &format!("{other}[case.a]\n{SHARED_KEYS}"));
    project.commit("two cases");
    project.write("qperf.toml", other);
    project.exits(0, "check --base HEAD");
    project.kernel(&[SLOWER]);
    project.exits(3, "check --base HEAD").says(&["case a: the same work in workload costs"]);
    project.git("rm --force source.elf");
    project.exits(1, "check --base HEAD").says(&["case a: the change drops"]);
    project.exits(0, "check --base HEAD --accept a");
}

#[test]
fn a_trailer_accepts_its_own_case_until_it_is_in_the_base() {
    let project = Project::new();
    project.kernel(&[SLOWER]);
    project.commit("Slower\n\nQperf-Accept: b");
    project.exits(3, "check --base HEAD^").says(&["Qperf-Accept: a"]);
    project.commit("It is worth it\n\nQperf-Accept: a");
    project.commit("Later");
    project.exits(0, "check --base HEAD~3").says(&["accepted: the same work in workload costs"]);
    let summary = project.read("target/qperf/check/summary.md");
    assert!(summary.contains("qperf a: accepted") && summary.contains("+6,000"), "{summary}");

    project.kernel(&["-DMORE=9000"]);
    project.commit("Slower again");
    project.exits(3, "check --base HEAD^");
}

#[test]
fn a_guest_that_fails_cannot_be_accepted() {
    let project = Project::new();
    project.sandbox.build("repo/source.elf", &scripted(b"{~%"));
    project.exits(4, "check --base HEAD --accept a").shows(&["case a: guest failed"]);
}

#[test]
fn a_fall_of_over_half_needs_accepting() {
    let project = Project::new();
    project.sandbox.build("repo/source.elf", &scripted(b"{~~~~~}"));
    project.commit("five parts");
    project.sandbox.build("repo/source.elf", &scripted(b"{~~~}"));
    project.exits(0, "check --base HEAD");
    project.sandbox.build("repo/source.elf", &scripted(b"{~~}"));
    project.exits(1, "check --base HEAD").says(&[
        "60.00% less",
        "a fall of over half",
        "--accept a",
    ]);
    project.exits(0, "check --base HEAD --accept a");
}

#[test]
fn a_config_of_the_bases_that_is_refused_is_not_taken_for_none() {
    let project = Project::new();
    let config = project.read("qperf.toml");
    project.write("qperf.toml", &format!("{config}perod = 5"));
    project.git("rm source.elf");
    project.commit("a misspelt key");
    project.write("qperf.toml", &config);
    project.kernel(&["-DMORE=1000000"]);
    project.exits(1, "check --base HEAD").shows(&["case a: cannot judge"]).says(&["\"perod\""]);
    project.exits(0, "check --base HEAD --accept a");
}

#[test]
fn a_trailer_counts_on_any_line_until_its_commit_is_reverted() {
    let project = Project::new();
    project.git("switch --create change");
    project.write("notes", "");
    let id = project.commit("squashed\n\nQperf-Accept: a, typo\n\nSee: the notes");
    project.kernel(&[SLOWER]);
    project.commit("slower");
    project.exits(0, "check --base main").says(&[&id[..10], "typo, which is no case"]);
    project.git(&format!("revert --no-edit {id}"));
    project.exits(3, "check --base main");
}
