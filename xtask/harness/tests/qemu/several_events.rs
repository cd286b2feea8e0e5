//! One run with several events. `events.c` makes 1,100 calls to `allocate` and 300 stores to the
//! UART.

use qperf_ci::guests::Build;
use qperf_ci::{Program, Target, viewers};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use crate::support::{Sandbox, tools};

const BYTES: u64 = 1000 * 24 + 4096 * 5050;
const THREE: [&str; 3] = ["instructions,period=50", "mmio", "call:allocate,weight=arg1"];

fn guest(target: Target, flags: &[&str]) -> Build {
    Build::new(target, "events.c").flags(&[&["-g", "-DREADS=\"1\""], flags].concat())
}

fn record(sandbox: &Sandbox, folder: &str, events: &[&str], flags: &[&str]) -> String {
    let events = events.iter().flat_map(|event| ["--event", event]);
    let fixed = ["--out", folder, "--elf", "guest.elf", "--deterministic", "--post-timeout", "60"];
    let arguments: Vec<_> = fixed.into_iter().chain(events).chain(flags.iter().copied()).collect();
    sandbox.exits(0, &arguments).stdout
}

/// All that a run folder says of boot and the workload. How far a guest gets after it has asked to
/// power off is up to the host.
fn figures(sandbox: &Sandbox, folder: &str) -> (Vec<String>, Vec<Value>) {
    let read = |name: &str| sandbox.read(&format!("{folder}/{name}"));
    let mut texts = ["stack.boot.folded", "stack.workload.folded"].map(read).to_vec();
    texts.extend(
        read("hotspots.csv").lines().filter(|row| !row.starts_with("post,")).map(String::from),
    );
    let report = sandbox.json(&format!("{folder}/report.json"));
    let phases = report["phases"].as_array().unwrap()[..2].iter();
    let phases =
        phases.flat_map(|it| ["total", "samples", "exact", "hottest"].map(|key| it[key].clone()));
    (
        texts,
        phases
            .chain(["event", "unit", "period", "metrics"].map(|key| report[key].clone()))
            .collect(),
    )
}

/// Gives each event's total in the workload.
#[track_caller]
fn assert_each_is_as_if_alone(sandbox: &Sandbox, events: &[&str], flags: &[&str]) -> Vec<u64> {
    record(sandbox, "run", events, flags);
    let check = |event: &&str| {
        record(sandbox, "alone", &[event], flags);
        sandbox.exits(0, &["report", "run", "--event", event, "--out", "together"]);
        assert_eq!(figures(sandbox, "together"), figures(sandbox, "alone"), "{event} {flags:?}");
        if event == &events[0] {
            assert_eq!(figures(sandbox, "run"), figures(sandbox, "alone"), "the run's own files");
        }
        assert!(sandbox.folded("together/stack.folded").total() > 0, "{event} has no samples");
        sandbox.json("together/report.json")["phases"][1]["total"].as_u64().unwrap()
    };
    events.iter().map(check).collect()
}

#[test]
fn each_of_three_events_has_the_figures_of_a_run_with_it_alone() {
    for target in Target::ALL {
        let totals =
            assert_each_is_as_if_alone(&Sandbox::with(&guest(target, &[])), &THREE, &["--exact"]);
        let accesses = if target.is_x86() { 370 } else { 300 };
        assert_eq!(totals[1..], [accesses, BYTES], "{}", target.name());
    }
}

#[test]
fn events_with_periods_of_their_own_pick_the_same_samples_as_alone() {
    let events = [
        "call:allocate,period=7",
        "mmio,period=13",
        "instructions,period=101",
        "call:allocate,weight=arg1,period=3",
        "call:chatter",
    ];
    let sandbox = Sandbox::with(&guest(Target::Riscv64, &[]));
    // Where a second vCPU may come, the plugin counts by calls and not inline.
    for flags in [["--start-at", "small_objects"], ["--qemu-arg", "-smp 1,maxcpus=2"]] {
        let totals = assert_each_is_as_if_alone(&sandbox, &events, &flags);
        assert!(totals[0].abs_diff(1100) < 7 && totals[1].abs_diff(300) < 13, "{totals:?}");
    }
}

#[test]
fn the_terminal_the_reports_the_page_and_pprof_have_every_event() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, &[]));
    let printed = record(&sandbox, "run", &THREE, &["--repeat", "2"]);
    let instructions = sandbox.folded("run/stack.folded").total();
    assert!(
        instructions > 20_000
            && printed.contains("20,708,800  arg1 units    call:allocate by arg1\n"),
        "{printed}"
    );
    assert!(sandbox.read("run/report.md").contains("| `mmio` | 300 | accesses |"));
    let others = &sandbox.json("run/repeat.json")["other_events"];
    assert_eq!(
        [&others[0]["phases"][1]["totals"], &others[1]["phases"][1]["identical"]],
        [&json!([300, 300]), &json!(true)]
    );

    let sh = Shell::new().unwrap();
    sh.change_dir(sandbox.path(""));
    let shown = viewers::script(&sh, &tools(), "events.js").unwrap().arg("run/flamegraph.html");
    let shown: Vec<Value> = serde_json::from_str(&shown.read().unwrap()).unwrap();
    let expected =
        [("instructions", instructions), ("mmio", 300), ("call:allocate by arg1", BYTES)];
    let totals =
        shown.iter().map(|it| (it["event"].as_str().unwrap(), it["total"].as_u64().unwrap()));
    assert_eq!(Vec::from_iter(totals), expected);
    assert_eq!(shown[2]["functions"]["small_objects"]["Total"], 24_000);

    let go = tools().program(Program::Go).unwrap();
    for (index, (event, total)) in expected.into_iter().enumerate() {
        let choice = (index > 0).then(|| format!("-sample_index={event}"));
        let top = cmd!(
            sh,
            "{go} tool pprof -top -tagfocus=phase=workload -nodefraction=0 {choice...} run/profile.pb.gz"
        );
        let top = top.read().unwrap();
        assert!(
            top.contains(&format!("Type: {event}\n"))
                && top.contains(&format!("accounting for {total},")),
            "{top}"
        );
    }

    let tree = sandbox.exits(0, &["report", "run", "--event", "call:allocate", "--format", "tree"]);
    assert!(tree.stdout.contains("24,000        small_objects\n"), "{}", tree.stdout);
    let refused = sandbox.exits(1, &["report", "run", "--event", "wall"]);
    refused.says(&["choose from instructions, mmio, call:allocate by arg1"]);
    assert_eq!(sandbox.folded("run/stack.folded").total(), instructions);
}

#[test]
fn a_limit_applies_to_its_own_event_and_diff_agrees_with_check() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, &[]));
    let case = "[case.io]\nelf = 'guest.elf'\nevent = ['call:allocate', 'mmio']\nremove = ['put_byte', 'device']\n";
    let configure = |limit: &str| sandbox.write("qperf.toml", format!("{case}{limit}"));
    configure("");
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.exits(0, &["check"]);

    // The baseline now says that `chatter` made 100 accesses less.
    let baseline = "qperf-baselines/io.toml";
    sandbox.write(baseline, sandbox.read(baseline).replace("300", "200"));
    sandbox.exits(3, &["check"]).says(&["workload (mmio) is 300, +100"]);
    configure("limit = [{ absolute = 0 }]");
    sandbox.exits(3, &["check"]).says(&["workload (mmio) is 300, +100"]);
    configure("limit = [{ absolute = 0 }, { event = 'mmio', absolute = 100 }]");
    sandbox.exits(0, &["check"]);
    configure("limit = [{ event = 'mmio', function = 'chatter', absolute = 99 }]");
    sandbox.exits(3, &["check"]).says(&["chatter in workload (mmio) is 300, +100"]);
    let history = sandbox.json("target/qperf/check/bencher.json");
    let totals = [&history["io/workload"]["calls"], &history["io/mmio/workload"]["accesses"]];
    assert_eq!(totals.map(|it| it["value"].as_u64()), [Some(1100), Some(300)]);

    let diff = ["diff", baseline, "check/io", "--out", "diff", "--fail-above", "1%"];
    sandbox.exits(3, &diff).says(&["workload (mmio)"]);
    let [by_hand, checked] = ["diff", "target/qperf/check/io"].map(|folder| {
        let mut figures = sandbox.json(&format!("{folder}/diff.json"));
        // The two have other limits, and other names for their sides.
        figures["limits"].take();
        figures["compared"]["source"].take();
        figures
    });
    assert_eq!(by_hand, checked);
    assert!(sandbox.read("diff/diff.md").contains("| `chatter` | +100 (+50.00%) |"));
    sandbox.exits(0, &[&diff[..], &["--event", "call:allocate"]].concat());
}

#[test]
fn events_that_cannot_be_recorded_are_refused_before_qemu_starts() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, &[]));
    sandbox.write_script("qemu", "touch started");
    let refused = |status, events: &[String]| {
        let flags = events.iter().flat_map(|event| ["--event", event]);
        sandbox.profile(status, &Vec::from_iter(flags.chain(["--qemu", "./qemu"])))
    };
    let named = |events: [&str; 2]| events.map(String::from);
    refused(2, &Vec::from_iter((0..65).map(|it| format!("call:f{it}")))).says(&["at most 64"]);
    refused(2, &named(["instructions", "wall"])).says(&["wall", "a run of its own"]);
    refused(2, &named(["mmio", "mmio"])).says(&["twice"]);
    refused(1, &named(["mmio", "call:alocate"])).says(&["near names: allocate"]);

    let case =
        "[case.a]\nelf = 'guest.elf'\nqemu = './qemu'\nlimit = [{ event = 'mmio', max = 1 }]";
    sandbox.write("qperf.toml", case);
    sandbox.exits(1, &["check", "--save-baseline"]).says(&["\"mmio\"", "choose from instructions"]);
    assert!(!sandbox.path("started").exists() && !sandbox.path("run").exists());
}
