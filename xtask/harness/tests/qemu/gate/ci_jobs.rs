//! The commands of the GitHub and GitLab jobs, in checkouts like those that the two make.

use std::{env, fs};

use qperf_ci::repo_root;

use super::project::{Project, SLOWER};
use crate::support::{Printed, QPERF, text};

fn template(name: &str) -> String {
    fs::read_to_string(repo_root().join("ci").join(name)).unwrap()
}

/// The commands from the one that starts with `first` up to the check, as a shell script.
fn commands(template: &str, first: &str) -> String {
    let lines = template.lines().map(|line| line.trim_start_matches([' ', '-']));
    let lines = Vec::from_iter(lines.skip_while(|line| !line.starts_with(first)));
    let last = lines.iter().position(|line| line.starts_with("cargo-qperf check")).unwrap();
    lines[..=last].join("\n").replace("/usr/local/bin/", "../bin/")
}

/// A pull request that only adds a file, to a branch that has become slower since they parted.
struct PullRequest {
    project: Project,
    fork_point: String,
    target: String,
}

impl PullRequest {
    fn new() -> Self {
        let project = Project::new();
        let fork_point = project.git("rev-parse HEAD");
        project.kernel(&[SLOWER]);
        let target = project.commit("an accepted slowdown");
        project.git("switch --create topic HEAD^");
        project.write("README", "");
        project.commit("the change");
        project.git("switch --create merged main");
        project.git("merge --no-edit topic");
        project.sandbox.write_script("bin/cargo-qperf", &format!("exec '{QPERF}' \"$@\""));
        Self { project, fork_point, target }
    }

    /// Runs `script` in a shallow clone of `branch`, with only these variables of the CI system.
    #[track_caller]
    fn job(&self, status: i32, branch: &str, depth: u32, script: &str, variables: &[(&str, &str)]) {
        let (project, clone) = (&self.project, self.project.sandbox.path("clone"));
        let _ = fs::remove_dir_all(&clone);
        let url = format!("file://{}", project.root());
        project.git(&format!("clone --depth {depth} --branch {branch} '{url}' ../clone"));
        let path = format!("{}:{}", text(&project.sandbox.path("bin")), env::var("PATH").unwrap());
        let mut shell = project.program("sh", "-ec");
        shell.arg(script).current_dir(clone).env("PATH", path).env("CI_REPOSITORY_URL", url);
        let output = shell.envs(variables.iter().copied()).output().unwrap();
        Printed::expecting(status, output).shows(&[if status == 0 {
            "no change"
        } else {
            "+6,000"
        }]);
    }
}

#[test]
fn github_compares_a_merge_commit_with_its_first_parent() {
    let (workflow, request) = (template("github-workflow.yml"), PullRequest::new());
    assert!(workflow.contains("BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}"));
    let script = commands(&workflow, "git cat-file");
    let with =
        |base| [("BASE", base), ("SHARD", "1"), ("SHARDS", "1"), ("GITHUB_RUN_ATTEMPT", "1")];
    request.job(0, "merged", 2, &script, &with("HEAD^1"));
    // A merge queue's base can lie beyond the checkout's depth.
    request.job(3, "merged", 1, &script, &with(&request.fork_point));
}

#[test]
fn gitlab_compares_a_merged_result_with_the_target_and_a_branch_with_its_fork_point() {
    let (script, request) = (commands(&template("gitlab-job.yml"), "base="), PullRequest::new());
    let with = |target| {
        [
            ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target),
            ("CI_MERGE_REQUEST_DIFF_BASE_SHA", request.fork_point.as_str()),
            ("CI_NODE_TOTAL", "1"),
        ]
    };
    request.job(0, "merged", 1, &script, &with(&request.target));
    request.job(0, "topic", 1, &script, &with(""));
    request.job(3, "merged", 1, &script, &with(""));
}

#[test]
fn the_jobs_need_no_setting_that_a_fork_lacks() {
    for name in ["github-workflow.yml", "gitlab-job.yml"] {
        let job = template(name);
        assert!(job.contains(" QPERF_URL: URL\n"), "{name} must define the URL itself");
        assert!(!job.contains("vars.") && !job.contains("secrets."), "{name}");
    }
}
