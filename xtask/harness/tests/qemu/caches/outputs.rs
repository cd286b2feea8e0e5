//! The model's figures in reports, comparisons and the gate, and the flags that set it up.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{figures, with_all_events};
use crate::support::{Sandbox, page_data};

fn locality(macros: &[&str]) -> Build {
    Build::new(Target::Riscv64, "locality.c").flags(&["-g"]).flags(macros)
}

fn config(limited_event: &str, more: &str) -> String {
    format!(
        "[case.a]\nelf = 'guest.elf'\nevent = ['instructions', 'cycles']\n\
         cache = {{ ll = '128K:8:64' }}\ncycle-weight = {{ ll-miss = 150 }}\n{more}\n\
         [[case.a.limit]]\nevent = '{limited_event}'\nrelative = '0%'\n"
    )
}

#[test]
fn worse_locality_passes_a_limit_on_instructions_and_fails_one_on_cycles() {
    let sandbox = Sandbox::with(&locality(&[]));
    sandbox.write("qperf.toml", config("cycles", ""));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.exits(0, &["check"]);

    sandbox.build("guest.elf", &locality(&["-DBY_COLUMNS"]));
    let printed = sandbox.exits(3, &["check"]);
    printed.shows(&["cycles", "sum_matrix"]);
    let diff = sandbox.json("target/qperf/check/a/diff.json");
    let cycles = &diff["other_events"][0];
    assert_eq!(diff["phases"][0]["change"], 0);
    assert_eq!(cycles["phases"][0]["functions"][0]["name"], "sum_matrix");
    assert!(cycles["model"].as_str().unwrap().contains("150 × ll-miss"), "{cycles}");
    let page = sandbox.page_data("target/qperf/check/a/diff.html");
    assert!(page["events"][1]["facts"].to_string().contains("from a model"));
    assert!(sandbox.read("target/qperf/check/a/diff.md").contains("from a model"));
    sandbox.write("qperf.toml", config("instructions", ""));
    sandbox.exits(3, &["check"]).says(&["workload (cycles)", "the limit is +0.1%"]);
    let wide = "[[case.a.limit]]\nevent = 'cycles'\nrelative = '200%'";
    sandbox.write("qperf.toml", config("instructions", wide));
    sandbox.exits(0, &["check"]);

    sandbox.write("qperf.toml", config("instructions", "").replace("128K", "256K"));
    sandbox.exits(1, &["check"]).says(&["different cache models", "ll=128K", "ll=256K"]);
}

#[test]
fn every_output_says_that_its_figures_are_modelled() {
    let sandbox = Sandbox::with(&locality(&[]));
    let printed = sandbox.profile(0, &["--event", "l1d-miss", "--only", "workload"]);
    printed.shows(&["modelled misses", "from a model", "l1d=32K:8:64", "starts cold"]);
    for (path, content) in sandbox.contents("run") {
        let name = path.file_name().unwrap().to_str().unwrap();
        let has_figures =
            ["report", "flamegraph", "hotspot", "resolve", "profile.speedscope", "profile.firefox"]
                .iter()
                .any(|start| name.starts_with(start));
        let text = String::from_utf8_lossy(&content);
        let text = if name.ends_with(".html") { page_data(&text).to_string().into() } else { text };
        assert!(!has_figures || text.contains("modelled misses"), "{name}");
    }
    let rows = sandbox.read("run/hotspots.csv");
    let source = include_str!("../../../../../ci/guests/locality.c");
    let line = source.lines().position(|line| line.contains("% SLOTS]++")).unwrap() + 1;
    let row = rows.lines().find(|row| row.contains("count_hashes")).unwrap();
    assert!(row.ends_with(&format!("locality.c:{line},modelled misses")), "{row}");
}

/// Equal figures prove little unless the contended loop itself misses. The guest's variables fill
/// only two lines, so the data cache has a single line: each of the 600 acquisitions of the lock
/// then misses on the lock's line and on that of `history`. Fetches and cycles come to far more.
#[test]
fn misses_repeat_on_several_vcpus() {
    let sandbox = Sandbox::with(
        &Build::new(Target::Aarch64, "contenders.c").flags(&["-DHARTS=3", "-DLENGTH=250"]),
    );
    let run = || {
        sandbox.profile(
            0,
            &with_all_events(&["--deterministic", "--smp=3", "--cache=l1d=16:1:16,l1i=64:1:16"]),
        );
        ["l1d-miss", "l1i-miss", "cycles"].map(|event| {
            let counts = figures(&sandbox, event, "workload", "own");
            assert!(counts.0.values().sum::<u64>() >= 2 * 600, "{counts:?}");
            (counts, sandbox.read("run/stack.folded"))
        })
    };
    assert_eq!(run(), run());
}

#[test]
fn a_model_that_cannot_be_built_is_refused_with_the_cure() {
    let sandbox = Sandbox::new();
    for (flags, cure) in [
        ("--cache=l1d=33K:8:64", "try 32K or 64K"),
        ("--cache=l1d=256:8:64", "try 512 or 1K"),
        ("--cache=l1d=0:8:64", "try 512 or 1K"),
        ("--cache=l1d=32K:0:64", "from 1 to 256 ways"),
        ("--cache=l1d=32K:8:48", "a line must be a power of two"),
        ("--cache=tlb=64:4:100", "a page must be a power of two"),
        ("--cache=tlb=48:4:4K", "try 32 or 64"),
        ("--cache=ll=64G:16:64", "at most 16M lines"),
        ("--cache=ll=99999999999999G:16:64", "as in l1d=32K:8:64"),
        ("--cache=l1d=32K", "as in l1d=32K:8:64"),
        ("--cache=l2=1M:8:64", "the levels are l1i, l1d, ll, tlb"),
        ("--cache=l1d=32K:8:128", "give ll lines of 128 bytes or more"),
        ("--cycle-weight=branch=3", "the weights are for instructions"),
        ("--cycle-weight=ll-miss=-1", "a whole number from 0"),
        ("--cycle-weight=instructions=0,l1i-miss=0,l1d-miss=0,ll-miss=0,tlb-miss=0", "not 0"),
    ] {
        sandbox.profile(2, &["--event=cycles", flags]).says(&[cure]);
    }
    sandbox.profile(2, &["--cache=l1d=16K:4:64"]).says(&["--event l1d-miss"]);
    sandbox.profile(2, &["--event=ll-miss", "--cycle-weight=ll-miss=3"]).says(&["--event cycles"]);
}
