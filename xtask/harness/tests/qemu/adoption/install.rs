//! qperf built the ways that its users build it, away from this checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use qperf_ci::guests::Build;
use qperf_ci::{OTHER_HOSTS, Target, repo_root};
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::markers::work_per_phase;
use crate::support::{Folded, Printed, Sandbox, tools};

const PACKAGES: [&str; 5] =
    ["qperf-format", "qperf-plugin", "qperf-binary", "qperf-analyzer", "cargo-qperf"];
/// The target of the example's `cargo xtask`. Cargo keeps a build for a named target apart from one
/// for none, so every test names it, and the dependencies are built once.
const HOST: &str = "--target=host-tuple";

/// Cargo's flags for the quickest profile there is, and for the oldest Rust that qperf supports. Every
/// test uses them, for the same reason.
fn quick_and_oldest() -> Vec<String> {
    let rustc = format!("build.rustc={:?}", tools().oldest_rust().unwrap().join("rustc"));
    let profile = ["opt-level=0", "debug=false", "package.\"*\".opt-level=0"];
    let settings = profile.map(|setting| format!("profile.dev.{setting}"));
    settings.into_iter().chain([rustc]).map(|setting| format!("--config={setting}")).collect()
}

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
    let settings = quick_and_oldest();
    cmd!(sh, "cargo clean {settings...} {HOST} --manifest-path {manifest} --target-dir {target} {chosen...}")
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
    let settings = quick_and_oldest();
    cmd!(
        sh,
        "cargo install --debug {settings...} {HOST} --root {root} --target-dir {target} {source...}"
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
        let manifest = fs::read_to_string(path.join("Cargo.toml")).unwrap();
        assert!(
            !manifest.contains(&format!("]\nversion = \"{}\"", env!("CARGO_PKG_VERSION"))),
            "{name}"
        );
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            assert_eq!(
                sh.read_file(path.join(file)).unwrap(),
                sh.read_file(repo_root().join(file)).unwrap()
            );
        }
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
    let settings = &quick_and_oldest();
    cmd!(sh, "cargo {settings...} xtask perf --out run --timeout 60 --focus is_prime")
        .run()
        .unwrap();
    let [workload, focus] = ["workload", "focus"]
        .map(|view| Folded::parse(&sh.read_file(format!("run/stack.{view}.folded")).unwrap()));
    assert!(focus.total() > workload.total() * 9 / 10);
    assert_eq!(focus.with("kernel_main").with("kernel::is_prime"), focus);

    cmd!(sh, "cargo fmt --check --package kernel --package xtask").run().unwrap();
    cmd!(sh, "cargo clippy --package kernel -- -D warnings").run().unwrap();
    // Unlike `cargo clippy`, this lints against the dependencies that are already built.
    cmd!(sh, "cargo rustc {settings...} --package xtask {HOST} -- -D warnings")
        .env("RUSTC_WORKSPACE_WRAPPER", tools().oldest_rust().unwrap().join("clippy-driver"))
        .run()
        .unwrap();
}

#[test]
#[ignore = "builds qperf again"]
fn the_oldest_cargo_type_checks_it_for_macos_and_for_arm_linux() {
    let (sh, rust) = (Shell::new().unwrap(), tools().oldest_rust().unwrap());
    sh.change_dir(repo_root());
    // No code is linked, so the C compiler and the SDK that build scripts ask for need not be real.
    for (name, value) in
        [("TARGET_CC", "true"), ("TARGET_AR", "true"), ("SDKROOT", "/"), ("DOCS_RS", "1")]
    {
        sh.set_var(name, value);
    }
    let (cargo, settings) = (rust.join("cargo"), quick_and_oldest());
    let targets = OTHER_HOSTS.map(|target| format!("--target={target}"));
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("other-hosts");
    let checked = cmd!(
        sh,
        "{cargo} check --locked --workspace {settings...} {targets...} --target-dir {out}"
    );
    let printed = Printed::expecting(0, checked.ignore_status().output().unwrap());
    assert!(!printed.stderr.contains("warning: `"), "{}", printed.stderr);
}
