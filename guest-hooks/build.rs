//! Sets `cfg(thumb)`, since stable Rust has no `cfg` that tells Thumb from Arm code.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(thumb)");
    if std::env::var("TARGET").is_ok_and(|target| target.starts_with("thumb")) {
        println!("cargo::rustc-cfg=thumb");
    }
}
