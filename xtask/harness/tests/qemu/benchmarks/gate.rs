//! `check` holds each benchmark of each target to a limit of its own.

use qperf_ci::Target;

use super::suite;
use crate::support::{Printed, Sandbox};

const MATRIX: &str = "[case.s]\nelf = '{target}.elf'\n[case.s.matrix]\ntarget = ['rv', 'arm']\n";

/// Two targets with their baselines, of which later builds replace only `rv.elf`.
struct Gate(Sandbox, Vec<&'static str>);

impl Gate {
    fn new(config: &str, macros: &[&'static str]) -> Self {
        let gate = Self(Sandbox::new(), [&["-DHOOKS"], macros].concat());
        gate.0.build("arm.elf", &suite(Target::Aarch64, &gate.1));
        gate.0.write("qperf.toml", config);
        gate.check(0, &[], &["--save-baseline"]);
        gate
    }

    #[track_caller]
    fn check(&self, status: i32, macros: &[&str], flags: &[&str]) -> Printed {
        self.0.build("rv.elf", &suite(Target::Riscv64, &self.1).flags(macros));
        self.0.exits(status, &[&["check", "--out", "out"], flags].concat())
    }
}

#[test]
fn half_a_percent_in_one_benchmark_on_one_target_fails_and_is_named_everywhere() {
    let gate = Gate::new(MATRIX, &[]);
    let failed = gate.check(3, &["-DMORE=50"], &[]);
    failed.says(&["case s-rv: the same work in benchmark medium costs 0.50% more (+100 instructions), because bench_medium", "200.2 → 201.2 per byte"]);
    let lines = Vec::from_iter(
        failed
            .stdout
            .trim_start()
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace()).join(" ")),
    );
    assert_eq!(
        lines[..2],
        [
            "benchmark unit s-rv s-arm",
            "medium instructions per byte 200.2 → 201.2 (+0.50%) regressed 200.2"
        ]
    );
    assert!(
        gate.0
            .read("out/summary.md")
            .starts_with("| Benchmark | Unit | s-rv | s-arm |\n|---|---|--:|--:|\n| `medium` |")
    );
    assert!(
        gate.0
            .read("out/junit.xml")
            .contains("classname=\"qperf.s-rv\" name=\"benchmark medium\"><failure")
    );
    assert_eq!(gate.0.read("out/junit.xml").matches("name=\"benchmark ").count(), 6);
    let per_byte =
        gate.0.json("out/bencher.json")["s-rv/benchmark/medium"]["instructions per byte"]["value"]
            .as_f64();
    assert_eq!(per_byte.map(f64::round), Some(201.0));
    assert!(gate.0.read("out/benchmark.json").contains("\"s-arm/benchmark/small\""));
    let page = &gate.0.page_data("out/s-arm/diff.html")["suite"];
    assert_eq!(page["rows"][0]["cells"][2][3], "../s-rv/diff.html");

    gate.0.exits(3, &["check", "--merge", "out", "--out", "merged"]).shows(&["(+0.50%) regressed"]);
    gate.check(0, &["-DMORE=50"], &["--accept", "s"]).shows(&["case s-rv: accepted"]);
    gate.check(0, &["-DMORE=50"], &["--case", "s-arm"]);
}

#[test]
fn a_new_benchmark_passes_as_new_and_one_that_is_gone_is_no_gain() {
    const EXTRA: &str = "-DEXTRA=run(\"extra\", bench_extra, 900000, 1)";
    let gate = Gate::new("[case.s]\nelf = 'rv.elf'\nstart-marker = 'booted'\n", &[]);
    let passed = gate.check(0, &[EXTRA], &[]);
    passed.shows(&[" new\n"]).says(&["benchmark extra is new", "their workload's total is not"]);
    // With the same benchmarks, the workload around them is judged too.
    gate.check(3, &["-DEXTRA=spin(5000)"], &[]).says(&["the same work in workload costs"]);

    gate.check(0, &[EXTRA], &["--save-baseline"]);
    gate.check(1, &[], &[])
        .shows(&["gone, was 1,800,0"])
        .says(&["the benchmark \"extra\" is gone"]);
    gate.check(0, &[], &["--accept", "s"]);
}

#[test]
fn limits_hold_the_cost_of_a_unit() {
    let config = |limit: &str| format!("[case.s]\nelf = 'rv.elf'\n[[case.s.limit]]\n{limit}\n");
    let gate = Gate::new(&config("benchmark = 'l*'\nmax = 244.2"), &[]);
    gate.check(0, &["-DSCALE=2", "-DBOOT=90000"], &[]).shows(&["244.1 → 244.1 (-0.00"]);
    for (limit, status, message) in [
        ("benchmark = 'large'\nmax = 244.1", 3, "the limit is at most 244.1 per byte"),
        ("benchmark = 'medium'\nabsolute = 1.1", 0, ""),
        ("benchmark = 'medium'\nabsolute = 0.9", 3, "the limit is +0.9 per byte"),
        ("relative = '0.6%'", 0, ""),
        ("relative = '0.4%'", 3, "benchmark medium"),
        (
            "relative = '1%'\n[[case.s.limit]]\nbenchmark = '*'\nfunction = 'bench_medium'\nabsolute = 0",
            3,
            "bench_medium in benchmark medium",
        ),
        (
            "benchmark = 'mediun'\nmax = 1\n[[case.s.limit]]\nrelative = '1%'",
            1,
            "candidates: medium",
        ),
    ] {
        gate.0.write("qperf.toml", config(limit));
        gate.check(status, &["-DMORE=50"], &[]).says(&[message]);
    }
}

#[test]
fn a_timers_interrupts_may_land_in_any_benchmark() {
    let gate =
        Gate::new("[case.s]\nelf = 'rv.elf'\n", &["-DTICKS", "-DMANY=40", "-DMANY_ROUNDS=500"]);
    for boot in ["-DBOOT=700", "-DBOOT=4100", "-DBOOT=9750"] {
        gate.check(0, &[boot], &[]);
    }
    let failed = gate.check(3, &["-DBOOT=4100", "-DMORE=50"], &[]);
    assert_eq!(failed.stdout.matches("%) regressed").count(), 1, "{}", failed.stdout);
}

#[test]
fn typed_commands_are_each_judged_and_one_more_is_new() {
    let config = |more: &str| {
        format!(
            "[case.s]\nelf = 'rv.elf'\nshell-prefix = 'sh> '\npost-timeout = 0\n[case.s.workloads]\nl = 'large'\nm = 'medium'\n{more}"
        )
    };
    let gate = Gate(Sandbox::new(), vec!["-DSHELL"]);
    gate.0.write("qperf.toml", config(""));
    gate.check(0, &[], &["--save-baseline"]);
    gate.check(3, &["-DMORE=50"], &[]).says(&["benchmark m costs 0.4"]);
    gate.0.write("qperf.toml", config("s = 'small'"));
    gate.check(0, &[], &[]).says(&["benchmark s is new"]);
    gate.0.write("qperf.toml", config("").replace("'medium'", "'small'"));
    gate.check(1, &[], &[]).says(&["a typed command changed from \"medium\" to \"small\""]);
}

#[test]
fn a_matrix_is_recorded_whole_and_a_plain_workload_has_a_row_too() {
    let sandbox = Sandbox::new();
    sandbox.build("rv.elf", &suite(Target::Riscv64, &[]));
    sandbox.build("arm.elf", &suite(Target::Aarch64, &[]));
    sandbox.write(
        "qperf.toml",
        format!("exact = true\nstart-at = 'bench_large'\nstop-at = 'print_metric'\n{MATRIX}")
            .replace("print_metric", "put_byte"),
    );
    for command in [&["--case", "s", "-q"][..], &["check", "--save-baseline"]] {
        sandbox
            .exits(0, command)
            .shows(&["s-rv      s-arm\nworkload   instructions per run  1,000,0"]);
    }
    assert!(sandbox.path("target/qperf/s-arm/report.json").exists());
}
