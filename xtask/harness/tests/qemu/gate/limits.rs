//! Repeatable runs, `diff` and `check`, on the demo kernel with changes planted in it.

use std::fs;
use std::thread;

use qperf_ci::Target;
use qperf_ci::demo::Edit;

use crate::support::{Printed, Sandbox, assert_near, edited_short_demo, scripted, short_demo};

/// Puts the short demo into `kernel.elf`, with `old` replaced by `new` in one file.
fn build_changed(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let built = edited_short_demo(Target::Riscv64, &[Edit { file, old, new }]);
    fs::copy(built, sandbox.path("kernel.elf")).unwrap();
}

fn waste(rounds: u64) -> String {
    format!("for round in 0..{rounds}_u64 {{ core::hint::black_box(round); }}")
}

#[test]
fn twenty_deterministic_runs_are_identical_even_when_they_compete_for_the_host() {
    let elf = short_demo(Target::Riscv64);
    let run = || {
        let sandbox = Sandbox::new();
        sandbox.record(&["--elf", &elf, "--deterministic", "--exact", "--period", "20000"]);
        (
            sandbox.read("run/stack.workload.folded"),
            sandbox.hotspots("workload", "own"),
            sandbox.hotspots("workload", "entries"),
        )
    };
    let first = run();
    assert!(first.0.lines().count() > 100 && first.1.len() > 30);
    let rivals = 2 * thread::available_parallelism().unwrap().get();
    for batch in Vec::from_iter(2..=20).chunks(rivals) {
        thread::scope(|scope| {
            for number in batch {
                let first = &first;
                scope.spawn(move || assert!(run() == *first, "run {number} differs"));
            }
        });
    }
}

#[test]
fn repeat_reports_the_spread_and_only_a_deterministic_typed_command_has_none() {
    let sandbox = Sandbox::scripted(b"~{~}");
    assert!(
        sandbox
            .profile(0, &["--deterministic", "--exact", "--repeat", "3"])
            .stdout
            .contains("identical")
    );
    let workload = &sandbox.json("run/repeat.json")["phases"][1];
    assert_eq!(
        (workload["totals"].as_array().unwrap().len(), &workload["identical"]),
        (3, &true.into())
    );
    assert!(!sandbox.path("run/repeat-2").exists());

    let sandbox = Sandbox::scripted(b"$");
    let typed = ["--exact", "--repeat", "2", "--shell-prefix", "sh>", "--workload", "off"];
    for flags in [&[][..], &["--deterministic"]] {
        sandbox.profile(0, &[&typed, flags].concat());
        assert_eq!(sandbox.json("run/repeat.json")["phases"][0]["identical"], !flags.is_empty());
    }
}

#[test]
fn a_planted_slowdown_fails_and_is_named_first_while_a_speed_up_and_slower_boot_pass() {
    let sandbox = Sandbox::new();
    let (queries, entry) = ("src/workload/search.rs", "matches: &[Sentence]) {");
    let slower = format!("{entry} {}", waste(100));
    let boot = "fn boot() {";
    let slower_boot = format!("{boot} {}", waste(300_000));
    sandbox.write(
        "qperf.toml",
        "[case.demo]\nelf = 'kernel.elf'\n[[case.demo.limit]]\nrelative = '0.1%'\n",
    );
    fs::copy(short_demo(Target::Riscv64), sandbox.path("kernel.elf")).unwrap();
    sandbox.exits(0, &["check", "--save-baseline"]);
    let baseline = sandbox.read("qperf-baselines/demo.toml");
    let mut figures: toml::Table = toml::from_str(&baseline).unwrap();
    for (_, phase) in figures["phase"].as_table_mut().unwrap() {
        phase.as_table_mut().unwrap().retain(|key, _| !["calls", "lines", "work"].contains(&key));
    }
    assert!(toml::to_string(&figures).unwrap().len() < 64 << 10);
    assert!(baseline.len() < 160 << 10);
    sandbox.exits(0, &["check"]);
    assert!(
        sandbox
            .read("target/qperf/check/demo/diff.md")
            .contains("workload instructions: no change")
    );
    sandbox.exits(0, &["--elf", "kernel.elf", "--deterministic", "--exact", "--case", "base"]);

    build_changed(&sandbox, queries, entry, &slower);
    sandbox
        .exits(3, &["check"])
        .says(&["case demo: the same work in workload costs", "the limit is +0.1%"]);
    sandbox.exits(
        3,
        &["diff", "base", "target/qperf/check/demo", "--fail-above", "0.1%", "--out", "diff"],
    );
    sandbox.exits(
        0,
        &["diff", "base", "target/qperf/check/demo", "--fail-above", "1%", "--out", "diff"],
    );
    for folder in ["target/qperf/check/demo", "diff"] {
        // Each of the 320 calls wastes 100 rounds, and a round is 2 to 6 instructions.
        let change = &sandbox.json(&format!("{folder}/diff.json"))["phases"][0]["change"];
        assert_near(change.as_f64().unwrap() / 32_000.0, 4.0, 2.0, "instructions a round");
        let markdown = sandbox.read(&format!("{folder}/diff.md"));
        assert_eq!(
            markdown.split('`').nth(1),
            Some("demo_kernel::workload::search::score_matches"),
            "{markdown}"
        );
        assert!(markdown.contains("Call path: ") && markdown.len() < 4000, "{markdown}");
    }

    build_changed(&sandbox, queries, "QUERIES: usize = 80", "QUERIES: usize = 70");
    sandbox.exits(0, &["check"]);
    let diff = sandbox.json("target/qperf/check/demo/diff.json");
    assert!(
        diff["phases"][0]["percent"].as_f64().unwrap() < -1.0,
        "{}",
        diff["phases"][0]["percent"]
    );
    build_changed(&sandbox, "src/main.rs", boot, &slower_boot);
    sandbox.exits(0, &["check"]);
    assert!(
        sandbox.json("target/qperf/check/demo/diff.json")["phases"][1]["percent"].as_f64().unwrap()
            > 3.0
    );
}

/// Two cases with baselines saved. `slow.elf` works once more in boot and in the workload.
fn two_cases(limits: &str) -> Sandbox {
    let sandbox = Sandbox::scripted(b"~{~~}");
    sandbox.build("slow.elf", &scripted(b"~~{~~~}"));
    let config = format!(
        "elf = 'guest.elf'\nperiod = 10000\n[case.one]\n[case.two]\nbuild = 'cp ${{FROM:-guest}}.elf two.elf'\nelf = ['two.elf']\n{limits}"
    );
    sandbox.write("qperf.toml", format!("\u{feff}{}", config.replace('\n', "\r\n\r\n")));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox
}

fn check_slow(sandbox: &Sandbox, status: i32) -> Printed {
    let mut qperf = sandbox.command(&["check", "--out", "out"]);
    Printed::expecting(
        status,
        qperf.env("FROM", "slow").env("GITHUB_STEP_SUMMARY", "step.md").output().unwrap(),
    )
}

#[test]
fn each_kind_of_limit_holds_on_one_side_of_its_bound_and_breaks_on_the_other() {
    for (limit, loose, tight) in [
        ("relative", "'51%'", "'49%'"),
        ("phase = 'boot'\nabsolute", "2_001_000", "1_999_000"),
        ("phase = 'run'\nmax", "10_001_000", "9_999_000"),
        ("function = 'work'\nrelative", "'50%'", "'49.9%'"),
        ("function = 'guest_main'\ncost = 'total'\nrelative", "'80%'", "'40%'"),
    ] {
        let sandbox = two_cases(&format!(
            "[[case.two.limit]]\nmax = 7_000_000\n[[case.two.limit]]\n{limit} = {loose}\n"
        ));
        check_slow(&sandbox, 0);
        assert!(sandbox.read("step.md").contains("## qperf two: passed"), "{limit}");
        sandbox.write("qperf.toml", sandbox.read("qperf.toml").replace(loose, tight));
        let printed = check_slow(&sandbox, 3);
        printed.says(&["case two: ", "the limit is"]);
        assert!(!printed.stderr.contains("case one: "), "{}", printed.stderr);
    }
}

#[test]
fn results_are_written_for_ci_systems() {
    let sandbox = two_cases("");
    check_slow(&sandbox, 3);
    let junit = sandbox.read("out/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let suites = junit.descendants().filter(|node| node.has_tag_name("testsuite"));
    let failures: Vec<_> = suites
        .map(|suite| [suite.attribute("name").unwrap(), suite.attribute("failures").unwrap()])
        .collect();
    assert_eq!(failures, [["one", "0"], ["two", "1"]]);

    let summary = sandbox.read("step.md");
    assert!(
        summary.contains("## qperf one: passed") && summary.contains("## qperf two: regressed"),
        "{summary}"
    );
    let value = &sandbox.json("out/bencher.json")["two/workload"]["instructions"]["value"];
    let entries = &sandbox.json("out/bencher-v1.json")["two/workload"];
    assert_eq!(
        *entries,
        serde_json::json!([{ "measures": { "instructions": { "value": value } } }])
    );
    assert_near(value.as_f64().unwrap(), 6e6, 200.0, "Bencher's figure");
    let entry =
        serde_json::json!({ "name": "two/workload", "unit": "instructions", "value": value });
    assert!(sandbox.json("out/benchmark.json").as_array().unwrap().contains(&entry));

    sandbox.exits(0, &["check", "--out", "out", "--case", "one"]);
    let junit = sandbox.read("out/junit.xml");
    assert!(junit.contains("\"one\"") && !junit.contains("two"), "{junit}");
}

#[test]
fn what_is_missing_or_misspelt_is_an_error_and_never_a_pass() {
    let sandbox = two_cases("");
    let config = sandbox.read("qperf.toml");
    let with = |more: &str, parts: &[&str]| {
        sandbox.write("qperf.toml", format!("{config}{more}"));
        sandbox.exits(1, &["check"]).says(parts);
    };
    with("[case.three]", &["no baseline qperf-baselines/three.toml", "--save-baseline"]);
    with("[[case.two.limit]]\nfunction = 'wrok'\nmax = 1", &["\"wrok\"", "candidates: work"]);
    with("[[case.two.limit]]\nfunction = 'spin'\nmax = 1", &["inlined"]);
    with("start-mraker = 'A'", &["[case.two]", "did you mean \"start-marker\""]);
    with("[[case.two.limit]]\nrelativ = '1%'", &["did you mean \"relative\""]);
    with("[[case.two.limit]]\nrelative = 0.1", &["with its sign"]);
    with("timeout = false", &["[case.two]", "timeout takes a value"]);
    with("max-depth = 0", &["[case.two]", "max-depth"]);
    with("[case.three]\nbuild = ", &["qperf.toml", "line"]);
    sandbox.write("qperf.toml", format!("{config}[[case.two.limit]]\nphase = 'workload'\nmax = 1"));
    sandbox.exits(1, &["check", "--case", "tow"]).says(&["no case \"tow\"", "two"]);

    sandbox.build("slow.elf", &scripted(b"~"));
    check_slow(&sandbox, 4).says(&["without reaching the hook"]);
    fs::remove_file(sandbox.path("slow.elf")).unwrap();
    check_slow(&sandbox, 1).says(&["the build failed"]);
}

#[test]
fn a_run_that_was_cut_short_does_not_pass_for_a_fast_one() {
    let sandbox = Sandbox::scripted(b"{~~}");
    sandbox.exits(0, &["--elf", "guest.elf"]);
    sandbox.build("guest.elf", &scripted(b"{~panic: no\n"));
    sandbox.exits(4, &["--elf", "guest.elf"]);
    sandbox.exits(4, &["diff", "1", "2", "--fail-above", "1%"]).says(&["run is not whole"]);
    sandbox.exits(0, &["diff", "1", "latest"]).says(&["run is not whole"]);
}

#[test]
fn folded_files_are_compared_and_an_input_survives_being_named_as_an_output() {
    let sandbox = Sandbox::new();
    sandbox.write("base.folded", "p;a 10\n");
    sandbox.write("diff.md", "p;a 30\n");
    sandbox.exits(1, &["diff", "base.folded", "diff.md", "--out", "."]).says(&["will not replace"]);
    sandbox
        .exits(1, &["diff", "base.folded", "diff.md", "--out", "base.folded"])
        .says(&["base.folded"]);
    assert_eq!([sandbox.read("base.folded"), sandbox.read("diff.md")], ["p;a 10\n", "p;a 30\n"]);
    sandbox
        .exits(3, &["diff", "base.folded", "diff.md", "--fail-above", "199%"])
        .says(&["+200.00%"]);
    assert_eq!(sandbox.json("target/qperf/diff/diff.json")["phases"][0]["change"], 20);
}
