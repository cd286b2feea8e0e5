//! Runs the steps of the GitHub actions as a runner does, with folders for its cache and its artifacts.

use std::path::Path;
use std::{env, fs};

use qperf_ci::repo_root;
use regex::{Captures, regex};
use serde_json::{Value, json};
use yaml_rust2::Yaml;

use super::{PullRequest, Variables, documents, entries, variables};
use crate::support::{FORK, TOKEN, text};

struct Job<'a> {
    request: &'a PullRequest,
    /// The value of each expression, such as `runner.temp`.
    context: Variables,
    environment: Variables,
    has_failed: bool,
    log: String,
}

impl<'a> Job<'a> {
    fn new(request: &'a PullRequest, branch: &str, event: &str, payload: &Value) -> Self {
        let (folder, url) = (request.check_out(branch), &request.service.url);
        let [temp, event_file, output, path] =
            ["temp", "event.json", "output", "path"].map(|name| text(&folder.join(name)));
        fs::write(&event_file, payload.to_string()).unwrap();
        let earlier_runs =
            fs::read_dir(request.project.sandbox.path("cache")).map_or(0, |it| it.count());
        let run = earlier_runs.to_string();
        let context = variables([
            ("github.action_repository", "tools/qperf"),
            ("github.event.workflow_run.id", "1"),
            ("github.event.workflow_run.run_attempt", "1"),
            ("github.run_attempt", "1"),
            ("github.run_id", &run),
            ("github.token", TOKEN),
            ("runner.temp", &temp),
        ]);
        let environment = variables([
            ("GITHUB_API_URL", &format!("{url}/api")),
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_EVENT_PATH", &event_file),
            ("GITHUB_OUTPUT", &output),
            ("GITHUB_PATH", &path),
            ("GITHUB_REPOSITORY", "team/kernel"),
            ("GITHUB_RUN_ID", &run),
            ("GITHUB_SERVER_URL", url),
            ("GITHUB_SHA", &request.project.git("rev-parse merged")),
            ("PATH", &env::var("PATH").unwrap()),
            ("RUNNER_TEMP", &temp),
        ]);
        Self { request, context, environment, has_failed: false, log: String::new() }
    }

    fn for_pull_request(
        request: &'a PullRequest,
        branch: &str,
        event: &str,
        repository: &str,
    ) -> Self {
        let head =
            json!({ "sha": request.service.state().head, "repo": { "full_name": repository } });
        let pull = json!({ "number": 7, "head": head, "base": { "sha": request.target } });
        Self::new(request, branch, event, &json!({ "pull_request": pull }))
    }

    /// Runs the action in this folder with its default inputs. Its log must have each of `parts`.
    #[track_caller]
    fn run(mut self, action: &str, passes: bool, parts: &[&str]) {
        let document = documents(&format!("{action}/action.yml")).remove(0);
        self.environment.insert("GITHUB_ACTION_PATH".into(), text(&repo_root().join(action)));
        for (name, input) in entries(&document["inputs"]) {
            self.context.insert(format!("inputs.{name}"), self.expand(&input["default"]));
        }
        for step in document["runs"]["steps"].as_vec().unwrap() {
            let is_due = match step["if"].as_str() {
                None => !self.has_failed,
                Some("${{ !cancelled() }}") => true,
                Some("${{ steps.cached.outputs.cache-hit != 'true' }}") => {
                    !self.has_failed && self.context["steps.cached.outputs.cache-hit"] != "true"
                }
                Some(other) => panic!("the test cannot evaluate {other}"),
            };
            let outcome = match step["uses"].as_str() {
                _ if !is_due => "skipped",
                Some(used) => self.use_action(used, step),
                None => self.run_script(step),
            };
            self.has_failed |= outcome == "failure";
            self.set(step, "outcome", outcome);
        }
        let has_parts = parts.iter().all(|part| self.log.contains(part));
        assert!(self.has_failed != passes && has_parts, "{parts:?} in {}", self.log);
    }

    fn expand(&self, value: &Yaml) -> String {
        let value_of = |found: &Captures| self.context[&found[1]].clone();
        regex!(r"\$\{\{ (.*?) \}\}").replace_all(value.as_str().unwrap_or(""), value_of).into()
    }

    fn set(&mut self, step: &Yaml, name: &str, value: &str) {
        let id = step["id"].as_str().unwrap_or_default();
        self.context.insert(format!("steps.{id}.{name}"), value.into());
    }

    fn run_script(&mut self, step: &Yaml) -> &'static str {
        let mut variables = self.environment.clone();
        variables.extend(entries(&step["env"]).map(|(name, it)| (name.into(), self.expand(it))));
        let folder = self.request.project.sandbox.path("job/clone");
        let folder = folder.join(self.expand(&step["working-directory"]));
        let output = self.request.bash(&self.expand(&step["run"]), &folder, &variables);
        self.log.extend([output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap()));
        let take = |name: &str| {
            let lines = fs::read_to_string(&variables[name]).unwrap_or_default();
            fs::write(&variables[name], "").unwrap();
            Vec::from_iter(lines.lines().map(String::from))
        };
        for (name, value) in take("GITHUB_OUTPUT").iter().filter_map(|it| it.split_once('=')) {
            self.set(step, &format!("outputs.{name}"), value);
        }
        for folder in take("GITHUB_PATH") {
            self.environment.get_mut("PATH").unwrap().insert_str(0, &format!("{folder}:"));
        }
        if output.status.success() { "success" } else { "failure" }
    }

    fn use_action(&mut self, used: &str, step: &Yaml) -> &'static str {
        let (request, sandbox) = (self.request, &self.request.project.sandbox);
        let with = |name: &str| self.expand(&step["with"][name]);
        let path = sandbox.path("job/clone").join(with("path").lines().next().unwrap());
        let [cache, artifact] = [("cache", "key"), ("artifacts", "name")]
            .map(|(folder, key)| sandbox.path(folder).join(with(key)));
        match used.split_once('@').unwrap().0 {
            "actions/cache/restore" => {
                let prefix = Some(with("restore-keys")).filter(|it| !it.is_empty());
                let kept = fs::read_dir(sandbox.path("cache")).into_iter().flatten().flatten();
                let is_older = |name: &str| prefix.as_ref().is_some_and(|it| name.starts_with(it));
                let older = kept.filter(|it| is_older(it.file_name().to_str().unwrap()));
                let is_hit = request.copy(&cache, &path);
                older.map(|it| it.path()).max().inspect(|it| _ = request.copy(it, &path));
                self.set(step, "outputs.cache-hit", &is_hit.to_string());
            }
            "actions/cache/save" => _ = request.copy(&path, &cache),
            "actions/upload-artifact" => _ = request.copy(&path, &artifact),
            "actions/download-artifact" => _ = request.copy(&artifact, &path),
            other => panic!("the test has no stand-in for {other}"),
        }
        "success"
    }
}

#[test]
fn the_action_gates_a_pull_request_keeps_one_comment_and_caches_qperf_and_the_base() {
    let request = PullRequest::new();
    let job = |branch| Job::for_pull_request(&request, branch, "pull_request", "team/kernel");
    job("merged").run(".", true, &["no change"]);
    assert!(request.comment().contains("success.\n\n## qperf a: passed"), "{}", request.comment());

    request.push("a slowdown", |project| project.kernel(&["-DMORE=6000"]));
    job("merged").run(".", false, &["+6,000", "its result is cached"]);
    let (comment, head) = (request.comment(), request.service.state().head.clone());
    assert!(
        comment.contains(&format!("{head}: failure")) && comment.contains("checksum"),
        "{comment}"
    );
    assert!(request.project.sandbox.path("artifacts/qperf-summary-attempt-1/a/diff.html").exists());
    assert_eq!(request.service.state().archives_sent, 1);

    // A branch that is not merged is compared with its fork point. A run that ends late says nothing.
    let late = job("topic");
    request.service.state().head = "newer".into();
    late.run(".", false, &["+12,000", "has a newer commit"]);
    assert_eq!(request.comment(), comment);

    request.push("accept it\n\nQperf-Accept: a", |_| {});
    (0..20).for_each(|_| request.push("a later commit", |_| {}));
    job("merged").run(".", true, &["accepted"]);
}

#[test]
fn a_merge_queue_and_a_push_have_their_own_base_and_a_wrong_checkout_is_refused() {
    let request = PullRequest::new();
    let queue = json!({ "merge_group": { "base_sha": request.fork_point } });
    Job::new(&request, "merged", "merge_group", &queue).run(".", false, &["+6,000"]);
    let new_branch = json!({ "before": "0".repeat(40) });
    Job::new(&request, "topic", "push", &new_branch).run(".", true, &["no change"]);
    let on_target = Job::for_pull_request(&request, "main", "pull_request_target", FORK);
    on_target.run(".", false, &["the checkout is not the pull request's"]);
    assert_eq!(request.service.state().comments.len(), 3);
}

#[test]
fn a_forks_comment_is_posted_by_the_second_action() {
    let request = PullRequest::new();
    let from_fork = Job::for_pull_request(&request, "merged", "pull_request", FORK);
    from_fork.run(".", true, &["a fork's token cannot write"]);
    let run = json!({
        "head_repository": { "full_name": FORK },
        "head_branch": "a&b",
        "head_sha": request.service.state().head,
        "html_url": "URL",
        "conclusion": "success",
    });
    let finished = Job::new(&request, "main", "workflow_run", &json!({ "workflow_run": run }));
    finished.run("ci/jobs/fork-comment", true, &[]);
    let comment = request.comment();
    assert!(comment.contains("written by code from the fork.\n\n## qperf a: passed"), "{comment}");
}

#[test]
fn a_kernel_in_git_lfs_is_fetched_for_both_sides() {
    let request = PullRequest::new();
    let project = &request.project;
    project.git("lfs install --local --skip-repo");
    project.git("lfs track source.elf");
    for (message, macros) in [("move it", "-DMORE=1"), ("slow it", "-DMORE=3001")] {
        project.kernel(&[macros]);
        project.commit(message);
    }
    let push = json!({ "before": project.git("rev-parse HEAD^") });
    let job = Job::new(&request, "merged", "push", &push);
    assert!(project.sandbox.read("job/clone/source.elf").starts_with("version https"));
    job.run(".", false, &["+6,000"]);
}

#[test]
fn a_damaged_release_is_not_run() {
    let request = PullRequest::new();
    let files = request.project.sandbox.contents("release").into_keys();
    let archive = files.into_iter().find(|it| it.extension().is_some_and(|it| it == "tgz"));
    fs::write(Path::new(&archive.unwrap()), "other bytes").unwrap();
    let job = Job::for_pull_request(&request, "merged", "pull_request", "team/kernel");
    job.run(".", false, &["does not have its published checksum"]);
    assert!(
        request.comment().ends_with("skipped.\n\nqperf gave no results.\n"),
        "{}",
        request.comment()
    );
}
