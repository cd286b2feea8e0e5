//! The review page in Chromium. The scripts compare what it shows with the folded files.

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::Value;

use super::{record_demo, recorded, report_into, run_script};
use crate::support::Sandbox;

/// Cuts the demo at the ends of two console lines. Its two tasks' lines come in either order.
const TWO_LINES: [&str; 4] = ["--start-marker", "1000 Hz\n", "--stop-marker", "documents\n"];

/// The host time of each sample in the page of `run`, in order.
fn sample_micros(sandbox: &Sandbox) -> Vec<u64> {
    let html = sandbox.read("run/flamegraph.html");
    let (_, rest) = html.split_once(r#"type="application/json">"#).unwrap();
    let page: Value = serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap();
    let gaps = page["events"][0]["ticks"]["micros"].as_array().unwrap();
    let times = gaps.iter().scan(0, |micros, gap| {
        *micros += gap.as_u64().unwrap();
        Some(*micros)
    });
    times.collect()
}

#[test]
fn tabs_zoom_search_and_details_show_the_folded_files_numbers() {
    run_script(&recorded(&["--focus", "digest"]), "views.js", &[]);
}

#[test]
fn selecting_console_lines_or_a_time_equals_cutting_the_run_there() {
    let sandbox = recorded(&[]);
    report_into(&sandbox, "cut", &TWO_LINES);
    // The times come from the run, because a loaded host can leave any fixed span without samples.
    let times = sample_micros(&sandbox);
    let micros = [times.len() / 4, times.len() * 3 / 4, times.len() - 1].map(|at| times[at]);
    let [start, stop, _] = micros.map(|micros| (micros as f64 / 1e6).to_string());
    report_into(&sandbox, "timed", &["--start-sec", &start, "--stop-sec", &stop, "--focus", "."]);
    let [start, stop, last] = micros.map(|micros| micros.to_string());
    run_script(&sandbox, "selection.js", &[&start, &stop, &last]);
}

#[test]
fn traced_calls_show_their_distribution_and_a_slow_one_selects_its_moment() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "timed_calls.c"));
    let flags =
        "--trace request:arg1 --trace serve --period 1000 --start-marker GO --stop-marker END";
    sandbox.profile(0, &Vec::from_iter(flags.split(' ')));
    run_script(&sandbox, "calls.js", &[]);
}

#[test]
fn a_large_run_is_merged_and_its_lines_stay_exact() {
    let sandbox = recorded(&["--period", "2000"]);
    report_into(&sandbox, "cut", &TWO_LINES);
    run_script(&sandbox, "large.js", &[]);
}

#[test]
fn live_transforms_equal_the_flags() {
    let sandbox = recorded(&["--group-by", "mode"]);
    let controls = [
        ("keep", "lz::|sort::"),
        ("remove", "^(core|alloc)::|^<"),
        ("replace", r"^demo_kernel::(\w+)::.*=$1"),
        ("collapse", ""),
    ];
    for (control, value) in controls {
        let flag = match control {
            "collapse" => "--collapse-recursion".into(),
            _ => format!("--{control}={value}"),
        };
        report_into(&sandbox, control, &["--group-by", "mode", &flag]);
    }
    run_script(&sandbox, "transforms.js", &[&serde_json::to_string(&controls).unwrap()]);
}

#[test]
fn redraws_keep_the_keyboards_place_typed_text_and_clicks() {
    run_script(&recorded(&[]), "redraws.js", &[]);
}

#[test]
fn the_diff_page_shows_both_sides() {
    let sandbox = recorded(&[]);
    record_demo(&sandbox, &["--out", "other", "--period", "70000"]);
    sandbox.exits(0, &["diff", "other", "run"]);
    sandbox.write("base.folded", "p;a 10\np;b 5\n");
    sandbox.write("new.folded", "p;a 30\np;c 10\n");
    sandbox.exits(0, &["diff", "base.folded", "new.folded", "--out", "diff"]);
    run_script(&sandbox, "diff.js", &[]);
}

#[test]
fn every_panel_follows_the_event_switcher() {
    let guest = Build::new(Target::Riscv64, "events.c").flags(&["-g", "-DREADS=\"1\""]);
    let sandbox = Sandbox::with(&guest);
    let runs: [(&str, &[&str]); 3] = [
        ("instructions", &["--period", "20", "--focus", "chatter"]),
        ("mmio", &["--event", "mmio"]),
        ("calls", &["--event", "call:allocate", "--weight", "arg1"]),
    ];
    for (run, flags) in runs {
        sandbox
            .exits(0, &[&["--out", run, "--elf", "guest.elf", "--timeout", "120"], flags].concat());
        sandbox.exits(0, &["diff", run, run]);
    }
    run_script(&sandbox, "switcher.js", &[]);
}

#[test]
fn markup_in_names_and_on_the_console_is_text() {
    const MARKUP: &str = "</script><!--script--><img alt>&\"data goes here\" größe";
    let sandbox = recorded(&[]);
    sandbox.write("run/console.log", sandbox.read("run/console.log") + MARKUP + "\n");
    sandbox.exits(0, &["report", "run", &format!("--replace=.*::digest$={MARKUP}")]);
    sandbox.write("base.folded", format!("p;{MARKUP} 1\n"));
    sandbox.exits(0, &["diff", "base.folded", "base.folded", "--out", "diff"]);
    run_script(&sandbox, "markup.js", &[MARKUP]);
}
