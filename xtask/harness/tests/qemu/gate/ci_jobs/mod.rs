//! The GitHub action and the GitLab component, run step by step in checkouts like those of the services.

mod github;
mod gitlab;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use qperf_ci::repo_root;
use yaml_rust2::{Yaml, YamlLoader};

use super::project::{Project, SLOWER};
use crate::support::{CiService, QPERF, text};

type Variables = BTreeMap<String, String>;

fn variables<const N: usize>(pairs: [(&str, &str); N]) -> Variables {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn documents(file: &str) -> Vec<Yaml> {
    YamlLoader::load_from_str(&fs::read_to_string(repo_root().join(file)).unwrap()).unwrap()
}

/// The keys of a mapping, each with its value.
fn entries(mapping: &Yaml) -> impl Iterator<Item = (&str, &Yaml)> {
    mapping.as_hash().into_iter().flatten().map(|(key, value)| (key.as_str().unwrap(), value))
}

/// A pull request that only adds a file, to a branch that has become slower since they parted.
struct PullRequest {
    project: Project,
    service: CiService,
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
        project.git("config uploadpack.allowAnySHA1InWant true");

        let sandbox = &project.sandbox;
        sandbox.write_script("program", &format!("exec '{QPERF}' \"$@\""));
        let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        sandbox.run(&repo_root().join("ci/release/pack.sh"), &["program", &host, "release"]);
        let service = CiService::start(sandbox.path("release"));
        let others = ["<!-- qperf --> is quoted here", "second", "third"];
        service.state().comments = others.map(|text| ("reviewer".into(), text.into())).into();

        let request = Self { project, service, fork_point, target };
        request.push("the change", |project| project.write("README", ""));
        request
    }

    /// Adds a commit to the branch `topic`, and merges that into `main` as the branch `merged`.
    fn push(&self, message: &str, edit: impl FnOnce(&Project)) {
        self.project.git("switch topic");
        edit(&self.project);
        self.service.state().head = self.project.commit(message);
        self.project.git("switch --force-create merged main");
        self.project.git("merge --no-edit --strategy-option=theirs topic");
    }

    /// Makes a job's folder anew, with one commit of the branch in its folder `clone`.
    fn check_out(&self, branch: &str) -> PathBuf {
        let job = self.project.sandbox.path("job");
        let _ = fs::remove_dir_all(&job);
        fs::create_dir_all(job.join("temp")).unwrap();
        let url = format!("file://{}", self.project.root());
        self.project.git(&format!("clone --depth 1 --branch {branch} '{url}' ../job/clone"));
        job
    }

    fn bash(&self, script: &str, folder: &Path, variables: &Variables) -> Output {
        let mut bash = self.project.program("bash", "-eo pipefail -c");
        // The job must reach the stand-in directly, and must not take this run's own service for its own.
        bash.env("no_proxy", "127.0.0.1").env_remove("GITLAB_CI");
        bash.env("GIT_CONFIG_GLOBAL", self.project.sandbox.path("job/gitconfig"));
        bash.arg(script).current_dir(folder).envs(variables).output().unwrap()
    }

    /// Copies a file or a folder with its dates, as a service's cache does. Says whether there was one.
    fn copy(&self, from: &Path, to: &Path) -> bool {
        if from.exists() {
            let _ = fs::remove_dir_all(to);
            fs::create_dir_all(to.parent().unwrap()).unwrap();
            self.project.sandbox.run("cp".as_ref(), &["-a", &text(from), &text(to)]);
        }
        from.exists()
    }

    /// The text of qperf's comment, which must be its only one and must have left the others alone.
    #[track_caller]
    fn comment(&self) -> String {
        let comments = &self.service.state().comments;
        assert!(comments.len() == 4 && comments[0].1.ends_with("quoted here"), "{comments:?}");
        comments[3].1.clone()
    }
}

#[test]
fn every_file_that_names_a_release_names_this_one() {
    for (file, before) in [
        ("README.md", "qperf@v"),
        ("ci/github-comment.yml", "fork-comment@v"),
        ("docs/ci.md", "qperf@v"),
        ("templates/qperf.yml", "QPERF_VERSION: "),
    ] {
        let text = fs::read_to_string(repo_root().join(file)).unwrap();
        let mut mentions = text.split(before).skip(1).peekable();
        assert!(mentions.peek().is_some(), "{file}");
        assert!(mentions.all(|rest| rest.starts_with(env!("CARGO_PKG_VERSION"))), "{file}");
    }
}
