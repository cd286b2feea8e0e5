//! `--keep`, `--remove`, `--replace`, `--collapse-recursion` and `--category`.

use std::collections::BTreeMap;

use super::{recorded, report_into};
use crate::support::Sandbox;

/// One column of a CSV's workload rows, by their second.
fn column(sandbox: &Sandbox, file: &str, heading: &str) -> BTreeMap<String, u64> {
    let mut reader = csv::Reader::from_path(sandbox.path(file)).unwrap();
    let at = reader.headers().unwrap().iter().position(|name| name == heading).unwrap();
    let rows = reader.records().map(Result::unwrap).filter(|row| &row[0] == "workload");
    rows.map(|row| (row[1].to_owned(), row[at].parse().unwrap())).collect()
}

#[test]
fn transforms_reach_every_output_and_the_exact_counts_and_keep_the_totals() {
    let sandbox = recorded(&["--exact"]);
    let flags = ["--remove=^core::", "--replace=.*::lz::.*=packer", "--collapse-recursion"];
    report_into(&sandbox, "changed", &flags);
    let [before, after] =
        ["run", "changed"].map(|run| sandbox.folded(&format!("{run}/stack.folded")));
    assert_eq!(after.total(), before.total());
    let is_lz = |name: &String| name.contains("::lz::");
    assert_eq!(after.with("packer").total(), before.weight(|stack| stack.iter().any(is_lz)));
    assert_eq!(after.weight(|stack| stack.windows(2).any(|pair| pair[0] == pair[1])), 0);
    assert_eq!(after.weight(|stack| stack.iter().any(|name| name.starts_with("core::"))), 0);
    for file in [
        "flamegraph.svg",
        "flamegraph.html",
        "report.md",
        "profile.speedscope.json",
        "profile.firefox.json",
    ] {
        let content = match file {
            "flamegraph.html" => sandbox.page_data("changed/flamegraph.html")["events"].to_string(),
            _ => sandbox.read(&format!("changed/{file}")),
        };
        assert!(
            content.contains("packer") && !content.contains("algorithms::lz::compress"),
            "{file}"
        );
    }

    let [before, after] =
        ["run", "changed"].map(|run| column(&sandbox, &format!("{run}/hotspots.csv"), "own"));
    assert_eq!(after.values().sum::<u64>(), before.values().sum::<u64>());
    assert!(after["packer"] >= before["demo_kernel::algorithms::lz::compress"]);
    assert!(after.keys().all(|name| !name.starts_with("core::") && !is_lz(name)));

    report_into(&sandbox, "kept", &["--keep=::digest$"]);
    let stacks = sandbox.folded("kept/stack.folded").stacks();
    assert_eq!(stacks, ["[removed]", "demo_kernel::algorithms::checksum::digest"]);
    sandbox.exits(2, &["report", "run", "--remove=("]).says(&["--remove", "unclosed group"]);
}

#[test]
fn each_sample_goes_to_its_innermost_category() {
    let sandbox = recorded(&["--category=@tasks=::workload::", "--category=lz=::lz::"]);
    let folded = sandbox.folded("run/stack.folded");
    let under = |part: &str| folded.weight(|stack| stack.iter().any(|name| name.contains(part)));
    let [own, nearest, total] = ["own", "nearest", "total"]
        .map(|name| column(&sandbox, "run/hotspot_categories.csv", name));
    assert_eq!([total["'@tasks"], total["lz"]], [under("::workload::"), under("::lz::")]);
    assert_eq!(nearest["lz"], under("::lz::"));
    assert_eq!(nearest["'@tasks"], under("::workload::") - under("::lz::"));
    assert!(0 < own["lz"] && own["lz"] < nearest["lz"]);
    assert_eq!([own, nearest].map(|costs| costs.values().sum::<u64>()), [folded.total(); 2]);
}
