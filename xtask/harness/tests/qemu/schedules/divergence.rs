//! Where `--repeat` says that runs diverge, on a guest that follows the host from a known place on.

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

/// What two runs print, and where they diverge.
fn repeat(sandbox: &Sandbox, flags: &[&str]) -> (String, Value) {
    let printed = sandbox.profile(0, &[&["--repeat", "2", "--period", "1000"], flags].concat());
    (printed.stdout, sandbox.json("run/repeat.json")["parting"].clone())
}

fn range(divergence: &Value) -> [u64; 2] {
    [&divergence["last_agreed"], &divergence["first_after"][0]]
        .map(|place| place["instructions"].as_u64().unwrap())
}

fn causes(divergence: &Value) -> Vec<&str> {
    divergence["causes"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

#[test]
fn runs_diverge_where_the_guest_branches_on_the_hosts_clock() {
    let sandbox = guest(&["-DBRANCH"]);
    let (printed, divergence) = repeat(&sandbox, &HOST_CLOCK);
    let [from, to] = range(&divergence);
    // The guest takes at most 6,100 instructions for each of the time's 32 bits.
    assert!(to > CLOCK_READ && to < CLOCK_READ + 200_000 && to - from <= 2000, "{printed}");
    assert_eq!(divergence["phase"], "workload");
    assert_eq!(divergence["console_line"], json!({ "number": 2, "text": "asking the time" }));
    for place in divergence["first_after"].as_array().unwrap() {
        assert!(place["functions"].as_array().unwrap().contains(&"follow_clock".into()), "{place}");
    }
    assert_eq!(causes(&divergence), ["follows_host"]);
    for part in ["runs 1 and 2 first diverge in workload", "line 2: asking the time", "-rtc"] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }

    assert_eq!(causes(&repeat(&sandbox, &[]).1)[0], "not_deterministic");
    let (printed, divergence) = repeat(&sandbox, &["--deterministic"]);
    assert!(divergence.is_null() && !printed.contains("first diverge"), "{printed}");
}

#[test]
fn a_time_that_is_only_printed_makes_only_the_consoles_diverge() {
    let (printed, divergence) = repeat(&guest(&[]), &HOST_CLOCK);
    assert_eq!(causes(&divergence), ["printed_from_host", "follows_host"]);
    let [from, to] = range(&divergence);
    assert!(from < CLOCK_READ + 1000 && to > CLOCK_READ && to - from <= 2000, "{printed}");
    let lines = &divergence["differing_lines"];
    assert_eq!([&lines[0]["number"], &lines[1]["number"]], [3, 3]);
    assert_ne!(lines[0]["text"], lines[1]["text"]);
    assert!(printed.contains("run 2 printed    line 3: "), "{printed}");
}
