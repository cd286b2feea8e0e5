//! The review page in Chromium. The scripts compare what it shows with the folded files.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use super::{record_demo, recorded, report_into, run_script};
use crate::support::Sandbox;

/// Markers that start and stop the demo's workload at the ends of two console lines.
const TWO_LINES: [&str; 4] = ["--start-marker", "1000 Hz\n", "--stop-marker", "documents\n"];

/// The host time of each sample in the page of `run`, in order.
fn sample_micros(sandbox: &Sandbox) -> Vec<u64> {
    let page = sandbox.page_data("run/flamegraph.html");
    let gaps = page["events"][0]["samples"]["micros"].as_array().unwrap();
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
fn selecting_console_lines_or_a_time_equals_a_workload_with_those_boundaries() {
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

const CATEGORIES: [&str; 2] =
    ["--category=algorithms=::algorithms::", "--category=library=^core::"];

/// The demo, recorded with exact counts.
fn counted() -> Sandbox {
    recorded(&[&["--exact", "--focus", "digest"], &CATEGORIES[..]].concat())
}

#[test]
fn tables_lines_and_instructions_have_the_figures_of_the_files_and_the_terminal() {
    let sampled = recorded(&[]);
    sampled.exits(0, &[&["report", "run", "--focus", "digest"], &CATEGORIES[..]].concat());
    for (sandbox, method) in [(counted(), "counted"), (sampled, "sampled")] {
        let function = "demo_kernel::algorithms::lz::compress";
        let annotation = sandbox.exits(0, &["annotate", "run", function]).stdout;
        run_script(&sandbox, "figures.js", &[method, function, &annotation]);
    }
}

#[test]
fn one_vcpu_task_or_module_narrows_the_graph_the_table_and_the_timeline() {
    let narrows = |sandbox: Sandbox, key: &str| {
        report_into(&sandbox, "grouped", &["--group-by", key]);
        run_script(&sandbox, "narrowing.js", &[key]);
    };
    for (key, source, macros, flags) in [
        ("cpu", "harts.c", "-DLENGTH=1000000 -DHARTS=3", "--smp=3"),
        ("task", "tasks.c", "-g -DAS_XV6", "--period=1000"),
    ] {
        let sandbox = Sandbox::with(
            &Build::new(Target::Riscv64, source).flags(&Vec::from_iter(macros.split(' '))),
        );
        sandbox.profile(0, &[flags]);
        narrows(sandbox, key);
    }
    // The firmware is in no file, and runs before this marker.
    let sandbox = recorded(&["--stop-marker", "timer at"]);
    narrows(sandbox, "module");
}

#[test]
fn faults_are_explained_steps_are_undone_and_keys_and_small_screens_work() {
    let sandbox = counted();
    sandbox.exits(0, &["diff", "run", "run"]);
    run_script(&sandbox, "comfort.js", &[]);
}

#[test]
fn host_time_has_readable_units_and_leads_to_the_longest_pause() {
    let sandbox =
        Sandbox::scripted(format!("first\n~second\n{}third\n~", "~".repeat(1000)).as_bytes());
    sandbox.profile(0, &["--event", "wall"]);
    run_script(&sandbox, "pauses.js", &[]);
}
