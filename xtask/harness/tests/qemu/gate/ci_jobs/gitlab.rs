//! Runs the job of the GitLab component as a runner does, with a folder for its cache.

use regex::{Captures, regex};
use yaml_rust2::Yaml;

use super::{PullRequest, documents, entries, variables};
use crate::support::{Printed, TOKEN, text};

/// Runs the job, in a pipeline for a merged result if `target` is not empty.
#[track_caller]
fn job(request: &PullRequest, status: i32, branch: &str, target: &str) -> Printed {
    let [header, jobs] = &documents("templates/qperf.yml")[..] else { panic!("not a component") };
    let (job, url) = (entries(jobs).next().unwrap().1, &request.service.url);
    let input = |found: &Captures| match &found[1] {
        "repository" => format!("{url}/tools/qperf"),
        "setup" => r#"test -z "${QPERF_NOTE_TOKEN:-}""#.into(),
        name => header["spec"]["inputs"][name]["default"].as_str().unwrap().into(),
    };
    let expand = |value: &Yaml| {
        regex!(r"\$\[\[ inputs\.(\w+) \]\]")
            .replace_all(value.as_str().unwrap(), input)
            .into_owned()
    };
    let script =
        |key: &str| Vec::from_iter(job[key].as_vec().unwrap().iter().map(expand)).join("\n");

    let clone = request.check_out(branch).join("clone");
    let head = request.service.state().head.clone();
    let mut environment = variables([
        ("CI_API_V4_URL", &format!("{url}/api/v4")),
        ("CI_COMMIT_SHA", &request.project.git(&format!("rev-parse {branch}"))),
        ("CI_JOB_STATUS", if status == 0 { "success" } else { "failed" }),
        ("CI_JOB_URL", "URL"),
        ("CI_MERGE_REQUEST_DIFF_BASE_SHA", &request.fork_point),
        ("CI_MERGE_REQUEST_IID", "7"),
        ("CI_MERGE_REQUEST_PROJECT_ID", "3"),
        ("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", if target.is_empty() { "" } else { &head }),
        ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target),
        ("CI_PROJECT_DIR", &text(&clone)),
        ("GITLAB_CI", "true"),
        ("QPERF_NOTE_TOKEN", TOKEN),
    ]);
    environment
        .extend(entries(&job["variables"]).map(|(name, value)| (name.into(), expand(value))));
    let cache = request.project.sandbox.path("cache");
    let cached = Vec::from_iter(job["cache"]["paths"].as_vec().unwrap().iter().map(expand));

    cached.iter().for_each(|path| _ = request.copy(&cache.join(path), &clone.join(path)));
    let printed = Printed::expecting(status, request.bash(&script("script"), &clone, &environment));
    Printed::expecting(0, request.bash(&script("after_script"), &clone, &environment));
    cached.iter().for_each(|path| _ = request.copy(&clone.join(path), &cache.join(path)));
    assert!(clone.join(expand(&job["artifacts"]["reports"]["junit"])).exists());
    printed
}

#[test]
fn the_component_compares_a_merged_result_with_the_target_and_a_branch_with_its_fork_point() {
    let request = PullRequest::new();
    job(&request, 0, "merged", &request.target).shows(&["no change"]);
    job(&request, 0, "topic", "").shows(&["no change"]);
    assert!(request.comment().contains("## qperf a: passed"), "{}", request.comment());

    request.push("a slowdown", |project| project.kernel(&["-DMORE=6000"]));
    job(&request, 3, "merged", &request.target).shows(&["+6,000"]).says(&["its result is cached"]);
    assert!(request.comment().contains("## qperf a: regressed"), "{}", request.comment());
    assert_eq!(request.service.state().archives_sent, 1);
}
