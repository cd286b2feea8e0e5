//! Builds the QEMU plugin and the library that launchers preload, for the harness to embed:
//! `cargo install` installs no shared library.
//!
//! Calling rustc itself keeps both optimized, and out of reach of a kernel's cargo config.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SHARED_LIBRARY: [&str; 3] = ["--crate-type=cdylib", "-Clto", "-Cstrip=debuginfo"];

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let [format, plugin, preload] =
        ["libqperf_format.rlib", "plugin", "preload"].map(|name| out.join(name));
    println!("cargo::rerun-if-env-changed=DOCS_RS");
    for library in [&plugin, &preload] {
        fs::write(library, "").expect("OUT_DIR is writable");
    }
    // A build that only documents or checks the code may have no linker for its target.
    if env::var_os("DOCS_RS").is_some() {
        return;
    }
    compile("qperf_format", &variable("DEP_QPERF_FORMAT_SOURCE"), &format, &["--crate-type=rlib"]);
    let with_format = format!("--extern=qperf_format={}", format.display());
    let flags = [&SHARED_LIBRARY[..], &[&with_format]].concat();
    compile("qperf_plugin", &variable("DEP_QPERF_PLUGIN_SOURCE"), &plugin, &flags);
    if variable("CARGO_CFG_TARGET_OS") == "linux" {
        let flags = [&SHARED_LIBRARY[..], &["-Cpanic=abort"]].concat();
        compile("qperf_preload", "preload", &preload, &flags);
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn compile(name: &str, source: &str, output: &Path, flags: &[&str]) {
    println!("cargo::rerun-if-changed={source}");
    let status = Command::new(variable("RUSTC"))
        .args(["--edition=2024", "-Copt-level=3", "--cap-lints=allow", "--crate-name", name])
        .args(["--target", &variable("TARGET")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(flags)
        .arg("-o")
        .arg(output)
        .arg(Path::new(source).join("lib.rs"))
        .status();
    assert!(status.is_ok_and(|status| status.success()), "rustc could not build {name}");
}
