//! The review page in Chromium. The scripts compare what it shows with the folded files.

use super::{record_demo, recorded, report_into, run_script};

/// Cuts the demo at the ends of two console lines.  Those of its two tasks come in either order.
const TWO_LINES: [&str; 4] = ["--start-marker", "1000 Hz\n", "--stop-marker", "documents\n"];

#[test]
fn tabs_zoom_search_and_details_show_the_folded_files_numbers() {
    run_script(&recorded(&["--focus", "digest"]), "views.js", &[]);
}

#[test]
fn selecting_console_lines_or_a_time_equals_cutting_the_run_there() {
    let sandbox = recorded(&[]);
    report_into(&sandbox, "cut", &TWO_LINES);
    let times = ["--start-sec", "0.05", "--stop-sec", "0.2", "--focus", "."];
    report_into(&sandbox, "timed", &times);
    run_script(&sandbox, "selection.js", &[]);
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
fn markup_in_names_and_on_the_console_is_text() {
    const MARKUP: &str = "</script><!--script--><img alt>&\"data goes here\" größe";
    let sandbox = recorded(&[]);
    sandbox.write("run/console.log", sandbox.read("run/console.log") + MARKUP + "\n");
    sandbox.exits(0, &["report", "run", &format!("--replace=.*::digest$={MARKUP}")]);
    sandbox.write("base.folded", format!("p;{MARKUP} 1\n"));
    sandbox.exits(0, &["diff", "base.folded", "base.folded", "--out", "diff"]);
    run_script(&sandbox, "markup.js", &[MARKUP]);
}
