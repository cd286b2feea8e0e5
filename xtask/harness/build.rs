//! Builds the QEMU plugin, for the library to embed: `cargo install` installs no shared library.
//!
//! Calling rustc itself keeps the plugin optimized, and out of reach of a kernel's cargo config.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let format = out.join("libqperf_format.rlib");
    compile("qperf_format", &format, &["--crate-type=rlib".into()]);
    let plugin_flags = [
        "--crate-type=cdylib".into(),
        "-Clto".into(),
        "-Cstrip=debuginfo".into(),
        format!("--extern=qperf_format={}", format.display()),
    ];
    compile("qperf_plugin", &out.join("plugin"), &plugin_flags);
}

fn compile(name: &str, output: &Path, flags: &[String]) {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let source = variable(&format!("DEP_{}_SOURCE", name.to_uppercase()));
    println!("cargo::rerun-if-changed={source}");
    let status = Command::new(variable("RUSTC"))
        .args(["--edition=2024", "-Copt-level=3", "--cap-lints=allow", "--crate-name", name])
        .args(["--target", &variable("TARGET")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(flags)
        .arg("-o")
        .arg(output)
        .arg(Path::new(&source).join("lib.rs"))
        .status();
    assert!(status.is_ok_and(|status| status.success()), "rustc could not build {name}");
}
