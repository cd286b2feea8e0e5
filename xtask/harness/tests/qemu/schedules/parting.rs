//! Where `--repeat` says that runs part, on a guest that follows the host from a known place on.

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::{Value, json};

use crate::support::Sandbox;

const HOST_CLOCK: [&str; 2] = ["--deterministic", "--qemu-arg=-rtc clock=host"];
/// The guest reads the clock a few hundred instructions after this one.
const CLOCK_READ: u64 = 1_000_000;

fn guest(flags: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(Target::Riscv64, "host_clock.c").flags(flags))
}

/// What two runs print, and their parting.
fn repeat(sandbox: &Sandbox, flags: &[&str]) -> (String, Value) {
    let printed = sandbox.profile(0, &[&["--repeat", "2", "--period", "1000"], flags].concat());
    (printed.stdout, sandbox.json("run/repeat.json")["parting"].clone())
}

fn range(parting: &Value) -> [u64; 2] {
    [&parting["last_agreed"], &parting["first_after"][0]]
        .map(|spot| spot["instructions"].as_u64().unwrap())
}

fn causes(parting: &Value) -> Vec<&str> {
    parting["causes"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn runs_part_where_the_guest_branches_on_the_hosts_clock() {
    let sandbox = guest(&["-DBRANCH"]);
    let (printed, parting) = repeat(&sandbox, &HOST_CLOCK);
    let [from, to] = range(&parting);
    // The guest takes at most 6,100 instructions for each of the time's 32 bits.
    assert!(to > CLOCK_READ && to < CLOCK_READ + 200_000 && to - from <= 2000, "{printed}");
    assert_eq!(parting["phase"], "workload");
    assert_eq!(parting["console_line"], json!({ "number": 2, "text": "asking the time" }));
    for spot in parting["first_after"].as_array().unwrap() {
        assert!(spot["functions"].as_array().unwrap().contains(&"follow_clock".into()), "{spot}");
    }
    assert_eq!(causes(&parting), ["follows_host"]);
    for part in ["runs 1 and 2 first part in workload", "line 2: asking the time", "-rtc"] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }

    assert_eq!(causes(&repeat(&sandbox, &[]).1)[0], "not_deterministic");
    let (printed, parting) = repeat(&sandbox, &["--deterministic"]);
    assert!(parting.is_null() && !printed.contains("first part"), "{printed}");
}

#[test]
fn a_time_that_is_only_printed_parts_the_consoles_alone() {
    let (printed, parting) = repeat(&guest(&[]), &HOST_CLOCK);
    assert_eq!(causes(&parting), ["printed_from_host", "follows_host"]);
    let [from, to] = range(&parting);
    assert!(from < CLOCK_READ + 1000 && to > CLOCK_READ && to - from <= 2000, "{printed}");
    let lines = &parting["differing_lines"];
    assert_eq!([&lines[0]["number"], &lines[1]["number"]], [3, 3]);
    assert_ne!(lines[0]["text"], lines[1]["text"]);
    assert!(printed.contains("run 2 printed    line 3: "), "{printed}");
}
