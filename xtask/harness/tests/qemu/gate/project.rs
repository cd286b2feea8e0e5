//! A kernel's git repository, in the folder `repo` of a sandbox.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Printed, QPERF, Sandbox, text};

/// Its build copies the committed `source.elf`, and adds a line to the sandbox's `builds`.
pub const SHARED_KEYS: &str = "build = 'echo >>\"$BUILDS\" && mkdir -p out && cp source.elf out/kernel.elf'\n\
                               elf = 'out/kernel.elf'\nperiod = 1000\n";
/// The rounds of `checksum` that add 0.3% to the workload of `request.c`.
pub const SLOWER: &str = "-DMORE=3000";

pub struct Project {
    pub sandbox: Sandbox,
}

impl Project {
    /// With one commit, on the branch `main`, whose config has the case `a`.
    pub fn new() -> Self {
        let project = Self { sandbox: Sandbox::new() };
        project.write(".gitignore", "out\ntarget\n");
        project.write("qperf.toml", &format!("{SHARED_KEYS}[case.a]\n"));
        project.kernel(&[]);
        fs::create_dir(project.sandbox.path("tmp")).unwrap();
        project.git("init --initial-branch main");
        project.commit("first");
        project
    }

    pub fn root(&self) -> String {
        text(&self.sandbox.path("repo"))
    }

    pub fn write(&self, name: &str, content: &str) {
        self.sandbox.write(&format!("repo/{name}"), content);
    }

    pub fn read(&self, name: &str) -> String {
        self.sandbox.read(&format!("repo/{name}"))
    }

    /// Replaces `source.elf` by `request.c` with these macros.
    pub fn kernel(&self, macros: &[&str]) {
        let guest = Build::new(Target::Riscv64, "request.c").flags(&["-g"]).flags(macros);
        self.sandbox.build("repo/source.elf", &guest);
    }

    /// Commits everything, and gives the commit's id.
    pub fn commit(&self, subject: &str) -> String {
        self.git("add --all");
        self.git(&format!("commit --allow-empty --message '{subject}'"));
        self.git("rev-parse HEAD")
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let output = self.program("git", arguments).output().unwrap();
        Printed::expecting(0, output).stdout.trim_end().into()
    }

    /// A program that is to start in the repository's root.
    pub fn program(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.sandbox.program(program, &shlex::split(arguments).unwrap());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "qperf");
            command.env(format!("GIT_{role}_EMAIL"), "qperf@example.invalid");
        }
        command.env("BUILDS", self.sandbox.path("builds")).env("TMPDIR", self.sandbox.path("tmp"));
        command.current_dir(self.root());
        command
    }

    pub fn qperf(&self, arguments: &str) -> Command {
        self.program(QPERF, arguments)
    }

    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &str) -> Printed {
        Printed::expecting(status, self.qperf(arguments).output().unwrap())
    }

    /// How many builds have run since this was last asked.
    pub fn take_builds(&self) -> usize {
        let count = self.sandbox.read("builds").lines().count();
        self.sandbox.write("builds", "");
        count
    }

    /// Every file, git's own included, but for what builds and qperf write.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.sandbox.contents("repo");
        let outputs = ["repo/out", "repo/target"].map(|name| self.sandbox.path(name));
        files.retain(|path, _| !outputs.iter().any(|folder| path.starts_with(folder)));
        files
    }

    /// Whether the folder for temporary files is empty.
    pub fn is_tidy(&self) -> bool {
        fs::read_dir(self.sandbox.path("tmp")).unwrap().next().is_none()
    }
}
