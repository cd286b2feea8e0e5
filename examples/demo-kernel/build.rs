//! Links the kernel with its architecture's script.

use std::env;

fn main() {
    let package = env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    let arch = env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it");
    for script in [&format!("{arch}/layout.ld"), "sections.ld"] {
        println!("cargo::rerun-if-changed=src/arch/{script}");
        println!("cargo::rustc-link-arg=-T{package}/src/arch/{script}");
    }
}
