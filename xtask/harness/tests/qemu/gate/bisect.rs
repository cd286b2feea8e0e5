//! `bisect`, and the history that it and `check` leave.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::Build;
use rustix::process::{Pid, Signal, kill_process};

use super::project::{Project, SHARED_KEYS, SLOWER};
use crate::support::{Printed, Server, has_ended, page_data, wait_until};

/// Sixteen commits, each with another boot. Those from `slow` on add 0.3%, and `broken` does not build.
fn sixteen_commits(slow: usize, broken: usize) -> (Project, Vec<String>) {
    let project = Project::new();
    let mut commits = vec![project.git("rev-parse HEAD")];
    for number in 1..16 {
        let more = if number >= slow { SLOWER } else { "-DMORE=0" };
        project.kernel(&[more, &format!("-DBOOT={}", number % 4 * 777)]);
        if number == broken {
            fs::remove_file(project.sandbox.path("repo/source.elf")).unwrap();
        }
        commits.push(project.commit(&format!("change <{number}>")));
    }
    (project, commits)
}

#[test]
fn the_commit_and_its_function_are_found_in_seven_builds_past_one_that_fails() {
    let (project, commits) = sixteen_commits(11, 7);
    project.write("source.elf", "work in progress");
    let before = project.files();
    project.exits(0, "bisect HEAD~15 HEAD").shows(&[
        "change <7>\n",
        "skipped: ",
        &format!("commit     {} change <11>\n", commits[11]),
        "function   checksum, +6,000",
        "guest_main → parse → checksum\n",
    ]);
    assert!(project.take_builds() <= 7);
    assert!(project.files() == before && project.is_tidy());
    assert!(project.read("target/qperf/bisect/diff.md").contains("`checksum`"));

    let again = project.exits(0, "bisect HEAD~15 HEAD");
    let cached = again.shows(&[&commits[11]]).stderr.matches("is cached").count();
    assert_eq!(cached, project.take_builds() - 1, "all but the broken commit are cached");
}

#[test]
fn a_commit_that_only_shifts_the_schedule_is_not_blamed() {
    let project = Project::new();
    let keys = SHARED_KEYS.replace("period = 1000", "period = 10000");
    project.write("qperf.toml", &format!("{keys}[case.a]\nsmp = 3\npost-timeout = 60"));
    for (padding, slowdown) in [(0, 0), (31_000, 0), (777, 0), (5000, 25), (31_000, 25)] {
        let macros = [format!("-DPADDING={padding}"), format!("-DSLOWDOWN={slowdown}")];
        let guest = Build::new(Target::Riscv64, "contention.c").flags(&[&macros[0], &macros[1]]);
        project.sandbox.build("repo/source.elf", &guest);
        project.commit(&format!("boot of {padding}"));
    }
    let culprit = format!("commit     {}", project.git("rev-parse HEAD^"));
    project.exits(0, "bisect HEAD~4 HEAD").shows(&[&culprit, "function   update, +15,000"]);
    project
        .exits(0, "runs --case a")
        .shows(&["no change for the same work", "+15,000 (+0.50%) for the same"]);
}

#[test]
fn no_commit_is_blamed_on_a_guess() {
    let (project, _) = sixteen_commits(11, 10);
    project.exits(1, "bisect HEAD~15 HEAD").says(&["one of these", "change <10>", "change <11>"]);
    project.exits(1, "bisect HEAD~15 HEAD~6").says(&["breaks no limit"]);
    project.exits(1, "bisect HEAD HEAD~15").says(&["not an ancestor"]);
    project.exits(1, "bisect HEAD~5 HEAD").says(&["could not be measured"]);
}

#[test]
fn an_interrupted_or_killed_search_leaves_the_repository_as_it_was() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let project = Project::new();
        project.write(
            "qperf.toml",
            "[case.a]\nelf = 'a'\nbuild = 'echo $$ >\"$BUILDS\"; exec sleep 100'",
        );
        project.commit("good");
        project.commit("bad");
        let before = project.files();
        let qperf = project.qperf("bisect HEAD^ HEAD").spawn().unwrap();
        let build = project.sandbox.await_pid("builds");
        kill_process(Pid::from_child(&qperf), signal).unwrap();
        let output = qperf.wait_with_output().unwrap();
        if signal != Signal::KILL {
            Printed::expecting(1, output).says(&["interrupted"]);
        }
        wait_until("the clean-up", || has_ended(build) && project.is_tidy());
        assert!(project.files() == before);
    }
}

#[test]
fn runs_and_serve_show_a_case_over_time_with_each_steps_diff() {
    let project = Project::new();
    project.exits(1, "runs --case a").says(&["no history"]);
    let second = project.commit("the <same>");
    project.exits(0, "check --base HEAD^");
    project.kernel(&[SLOWER]);
    let third = project.commit("slower");
    // The last check's change is this one's base.
    project.exits(3, "check --base HEAD^").says(&["its result is cached"]);

    project.exits(0, "runs").shows(&[&third[..10]]);
    let listing = project.exits(0, "runs --case a").stdout;
    let rows = Vec::from_iter(listing.lines().skip(1));
    assert!(rows.len() == 3 && rows[0].ends_with("first"), "{listing}");
    assert!(rows[1].starts_with(&second[..10]) && rows[1].contains("no change"), "{listing}");
    assert!(rows[2].starts_with(&third[..10]) && rows[2].contains("+6,000"), "{listing}");

    let server = Server::start(project.qperf("serve"));
    let (_, index) = server.get("localhost", "/");
    assert!(index.matches("<circle").count() == 3 && !index.contains("<same>"), "{index}");
    let links = index.split('"').filter(|part| part.starts_with("/step?"));
    let link = links.into_iter().find(|link| link.contains(&third)).unwrap().replace("&amp;", "&");
    assert!(link.contains(&format!("base={second}")), "{link}");
    let (status, page) = server.get("localhost", &link);
    assert_eq!(status, 200);
    let data = page_data(&page).to_string();
    assert!(data.contains("+6,000 (+0.30%)") && data.contains("\"checksum\""), "{data}");
    assert_eq!(server.get("localhost", &link.replace("case=a", "case=..")).0, 404);

    project.exits(0, "clean");
    project.exits(1, "runs --case a").says(&["no history"]);
}

#[test]
fn a_step_is_shown_against_its_ancestor_and_not_against_a_side_branch_or_a_dropped_edit() {
    let project = Project::new();
    project.git("switch --create side");
    project.kernel(&["-DMORE=-90000"]);
    project.commit("on the side");
    project.exits(0, "check --base main");
    project.git("switch main");
    project.kernel(&["-DMORE=-50000"]);
    project.exits(0, "check --base HEAD");
    project.git("checkout source.elf");
    project.commit("nothing");
    project.commit("still nothing");
    project.exits(0, "check --base HEAD");
    let listing = project.exits(0, "runs --case a").stdout;
    let row = |subject| listing.lines().find(|row| row.ends_with(subject)).unwrap();
    assert!(
        row("still nothing").contains("no change") && row("the side").contains("-180,000"),
        "{listing}"
    );
}
