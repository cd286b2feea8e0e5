//! qperf built the ways that its users build it, away from this checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use qperf_ci::guests::Build;
use qperf_ci::{Target, repo_root};
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::markers::work_per_phase;
use crate::support::{Folded, Printed, Sandbox, tools};

const PACKAGES: [&str; 5] =
    ["qperf-format", "qperf-plugin", "qperf-binary", "qperf-analyzer", "cargo-qperf"];
/// The target of the example's `cargo xtask`. Cargo keeps a build for a named target apart from one
/// for none, so every test names it, and the dependencies are built once.
const HOST: &str = "--target=host-tuple";
/// The quickest profile there is. Every test uses it, for the same reason.
const QUICK: [&str; 3] = [
    "--config=profile.dev.opt-level=0",
    "--config=profile.dev.debug=false",
    "--config=profile.dev.package.\"*\".opt-level=0",
];

fn shared_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("rebuilt")
}

/// Waits until no other test uses the shared target folder, and removes qperf's own crates from it.
/// Cargo goes by file dates, and could mistake a build of one commit for that of another.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (sh, manifest, target) =
        (Shell::new().unwrap(), repo_root().join("Cargo.toml"), shared_target());
    let chosen = PACKAGES.map(|name| format!("--package={name}"));
    cmd!(sh, "cargo clean {HOST} --manifest-path {manifest} --target-dir {target} {chosen...}")
        .run()
        .unwrap();
    turn
}

/// A shell in a new folder outside the checkout.
fn elsewhere() -> (Shell, TempDir) {
    let (sh, folder) = (Shell::new().unwrap(), TempDir::new().unwrap());
    sh.change_dir(folder.path());
    (sh, folder)
}

fn install_and_gate(sh: &Shell, source: &[String]) {
    let _turn = take_turn();
    let (root, target) = (sh.current_dir().join("installed"), shared_target());
    cmd!(
        sh,
        "cargo install --debug {QUICK...} {HOST} --root {root} --target-dir {target} {source...}"
    )
    .run()
    .unwrap();
    assert_eq!(sh.read_dir(root.join("bin")).unwrap(), [root.join("bin/cargo-qperf")]);

    let sandbox = Sandbox::scripted(b"~{~~}");
    let path = format!("{}/bin:{}", root.display(), env::var("PATH").unwrap());
    let qperf = |status, line: &str| {
        let mut qperf = Command::new("cargo");
        qperf.arg("qperf").args(shlex::split(line).unwrap()).current_dir(sh.current_dir());
        // Cargo prefers its own bin folder, where another qperf may be installed.
        qperf.env("PATH", &path).env("CARGO_HOME", &root).env_remove("GITHUB_STEP_SUMMARY");
        Printed::expecting(status, qperf.output().unwrap())
    };
    qperf(
        0,
        &format!(
            "--timeout 60 --elf {:?} --out {:?}",
            sandbox.path("guest.elf"),
            sandbox.path("run")
        ),
    );
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);

    let build = |macros: &[&str]| {
        let kernel = Build::new(Target::Riscv64, "request.c").flags(&["-g"]).flags(macros);
        kernel.to(&tools(), &sh.current_dir().join("kernel.elf")).unwrap();
    };
    sh.write_file("qperf.toml", "[case.request]\nelf = 'kernel.elf'\ntimeout = 60\n").unwrap();
    build(&[]);
    qperf(0, "check --save-baseline");
    qperf(0, "check");
    build(&["-DMORE=3000"]);
    qperf(3, "check").shows(&["+6,000 (+3.00%)  checksum"]);
    qperf(0, "annotate check/request checksum").shows(&["103,000", "bnez"]);
}

#[test]
#[ignore = "builds qperf again"]
fn it_installs_from_a_clone_as_the_readme_says() {
    let ((sh, _folder), checkout) = (elsewhere(), repo_root());
    let readme = fs::read_to_string(checkout.join("README.md")).unwrap();
    let line = readme.lines().find_map(|line| line.strip_prefix("cargo install ")).unwrap();
    cmd!(sh, "git clone --quiet {checkout} .").run().unwrap();
    install_and_gate(&sh, &shlex::split(line).unwrap());
}

#[test]
#[ignore = "builds qperf again"]
fn it_installs_from_a_git_url() {
    let ((sh, _folder), checkout) = (elsewhere(), repo_root());
    let commit = cmd!(sh, "git -C {checkout} rev-parse HEAD").read().unwrap();
    let url = format!("file://{}", checkout.display());
    install_and_gate(
        &sh,
        &["--locked", "--git", &url, "--rev", &commit, "cargo-qperf"].map(String::from),
    );
}

#[test]
#[ignore = "builds qperf again"]
fn it_installs_from_its_packages() {
    let ((sh, folder), manifest) = (elsewhere(), repo_root().join("Cargo.toml"));
    let chosen = PACKAGES.map(|name| format!("--package={name}"));
    cmd!(sh, "cargo package --no-verify --allow-dirty --manifest-path {manifest} --target-dir made {chosen...}")
        .run()
        .unwrap();
    let mut source = Vec::new();
    for name in PACKAGES {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        cmd!(sh, "tar -xzf made/package/{stem}.crate").run().unwrap();
        let path = folder.path().join(stem);
        source.push(match name {
            "cargo-qperf" => format!("--path={}", path.display()),
            _ => format!("--config=patch.crates-io.{name}.path={path:?}"),
        });
    }
    install_and_gate(&sh, &source);
}

#[test]
#[ignore = "builds qperf again"]
fn a_kernels_own_xtask_gets_the_same_flags() {
    let ((sh, folder), checkout) = (elsewhere(), repo_root());
    let example = checkout.join("examples/own-xtask");
    for name in cmd!(sh, "git -C {example} ls-files").read().unwrap().lines() {
        let text = fs::read_to_string(example.join(name)).unwrap();
        sh.write_file(name, text.replace("../../..", &checkout.to_string_lossy())).unwrap();
    }
    for name in ["Cargo.lock", "rustfmt.toml"] {
        sh.copy_file(checkout.join(name), name).unwrap();
    }
    fs::create_dir_all(shared_target()).unwrap();
    std::os::unix::fs::symlink(shared_target(), folder.path().join("target")).unwrap();
    sh.set_var("CARGO_TARGET_DIR", "target");
    let flags = tools().rust_flags(Target::Riscv64).unwrap();
    sh.set_var("CARGO_TARGET_RISCV64GC_UNKNOWN_NONE_ELF_RUSTFLAGS", flags.join(" "));

    let _turn = take_turn();
    cmd!(sh, "cargo {QUICK...} xtask perf --out run --timeout 60 --focus is_prime").run().unwrap();
    let [workload, focus] = ["workload", "focus"]
        .map(|view| Folded::parse(&sh.read_file(format!("run/stack.{view}.folded")).unwrap()));
    assert!(focus.total() > workload.total() * 9 / 10);
    assert_eq!(focus.with("kernel_main").with("kernel::is_prime"), focus);

    cmd!(sh, "cargo fmt --check --package kernel --package xtask").run().unwrap();
    cmd!(sh, "cargo clippy --package kernel -- -D warnings").run().unwrap();
    // Unlike `cargo clippy`, this lints against the dependencies that are already built.
    cmd!(sh, "cargo rustc {QUICK...} --package xtask {HOST} -- -D warnings")
        .env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver")
        .run()
        .unwrap();
}
