//! Timed figures in `check` and `diff`.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{guest, profile};
use crate::support::Sandbox;

const CONFIG: &str = r#"
elf = "guest.elf"

[case.calls]
start-marker = "GO"
stop-marker = "END"
trace = ["serve", "request:arg1"]
limit = [
    { relative = "5%" },
    { trace = "serve", figure = "p99", relative = "5%" },
    { trace = "serve", figure = "median", absolute = 0 },
    { trace = "serve", figure = "calls", phase = "boot", max = 7 },
    { trace = "request", key = 3, figure = "elapsed_max", absolute = 0 },
    { trace = "request", figure = "calls", min = 12, max = 12 },
]

[case.faults]
event = "trap"
limit = [
    { absolute = 2 },
    { trap = "page fault", absolute = 1 },
    { trap = "breakpoint", max = 0 },
    { figure = "task_switches", max = 0 },
]

[case.locks]
lock = "acquire,release"
schedules = 2
limit = [{ lock = "big_lock", figure = "acquisitions", absolute = 0 }]
"#;

fn build(sandbox: &Sandbox, source: &str, flag: &str) {
    sandbox.build("guest.elf", &Build::new(Target::Riscv64, source).flags(&[flag]));
}

#[test]
fn limits_hold_a_percentile_a_count_of_faults_and_a_lock() {
    let sandbox = Sandbox::new();
    sandbox.write("qperf.toml", CONFIG);
    for (case, source, [base, harmless, worse], said) in [
        (
            "calls",
            "timed_calls.c",
            ["-DSLOW=5000", "-DSLOW=5200", "-DSLOW=5300"],
            "serve p99 in workload is 10,601",
        ),
        (
            "faults",
            "faults.c",
            ["-DFAULTS=30", "-DFAULTS=31", "-DFAULTS=32"],
            "page fault traps in workload is 32",
        ),
    ] {
        build(&sandbox, source, base);
        sandbox.exits(0, &["check", "--case", case, "--save-baseline"]);
        build(&sandbox, source, harmless);
        sandbox.exits(0, &["check", "--case", case]);
        build(&sandbox, source, worse);
        let printed = sandbox.exits(3, &["check", "--case", case]);
        printed.says(&[said]);
        assert_eq!(printed.stderr.matches("the limit is").count(), 1, "{}", printed.stderr);
    }
    build(&sandbox, "timed_locks.c", "-DHARTS=1");
    sandbox.exits(0, &["check", "--case", "locks", "--save-baseline"]);
    sandbox.exits(0, &["check", "--case", "locks"]);
    assert!(
        sandbox
            .read("qperf-baselines/locks.toml")
            .contains("\"lock big_lock acquisitions in workload\" = 200")
    );
}

#[test]
fn a_limit_on_what_was_not_timed_is_an_error() {
    let sandbox = guest(Target::Riscv64, "timed_calls.c", "");
    for (limit, said) in [
        ("trace = 'serve', figure = 'p98'", "median, p99"),
        ("trace = 'serve'", "needs one of these"),
        ("lock = 'a', key = 1, figure = 'hold_max'", "key is for"),
        ("trap = 'pagefault'", "page fault, illegal instruction"),
        ("trace = 'serve', figure = 'p99', function = 'f'", "takes no event"),
        ("trace = 'serv', figure = 'p99'", "serve p99 in run"),
        ("trap = 'page fault'", "no figure"),
    ] {
        sandbox.write(
            "qperf.toml",
            format!(
                "[case.a]\nelf = 'guest.elf'\ntrace = 'serve'\nlimit = [{{ {limit}, max = 1 }}]"
            ),
        );
        sandbox.exits(1, &["check", "--save-baseline"]).says(&[said]);
    }
}

#[test]
fn a_diff_names_the_figures_that_moved() {
    let sandbox = guest(Target::Riscv64, "timed_calls.c", "");
    profile(&sandbox, Target::Riscv64, "--trace serve --deterministic");
    std::fs::rename(sandbox.path("run"), sandbox.path("base")).unwrap();
    build(&sandbox, "timed_calls.c", "-DSLOW=10000");
    profile(&sandbox, Target::Riscv64, "--trace serve --deterministic");
    sandbox.exits(0, &["diff", "base", "run"]).shows(&["serve p99 in run"]);
    assert!(sandbox.read("run/diff.md").contains("| `serve p99 in run` | 10,001 | 20,001 |"));
    assert_eq!(sandbox.json("run/diff.json")["timed"]["serve median in run"]["new"], 101);
}
