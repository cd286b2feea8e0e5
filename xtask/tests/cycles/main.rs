//! No crate of the workspace has a cycle between its files, or between its folders.
//!
//! A file depends on another if it names an item that the other defines, through any re-exports.
//! Calls of methods are not seen, because that would take the compiler's types.

mod examples;
mod graph;
mod mentions;
mod modules;

use std::path::Path;

use serde_json::Value;
use xshell::{Shell, cmd};

#[test]
fn no_crate_has_a_cycle_between_its_modules() {
    let (sh, cargo) = (Shell::new().unwrap(), env!("CARGO"));
    let metadata = cmd!(sh, "{cargo} metadata --format-version=1 --no-deps --offline").read();
    let metadata: Value = serde_json::from_str(&metadata.unwrap()).unwrap();
    let workspace = Path::new(metadata["workspace_root"].as_str().unwrap());

    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let roots: Vec<_> = (targets.filter(|target| target["kind"][0] != "test"))
        .map(|target| Path::new(target["src_path"].as_str().unwrap()))
        .map(|root| root.strip_prefix(workspace).unwrap())
        .collect();
    assert!(roots.contains(&Path::new("analyzer/src/lib.rs")), "{roots:?}");

    let cycles: Vec<_> = roots.iter().flat_map(|root| graph::cycles(workspace, root)).collect();
    assert!(
        cycles.is_empty(),
        "{}\nMove what both sides need into a module below them.",
        cycles.iter().map(|cycle| format!("\n{cycle}")).collect::<String>()
    );
}
