//! `annotate` and `--focus` in the terminal, against `counts.S`.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, assert_near};

/// One row of the listing.
#[derive(Debug)]
struct Row {
    cost: u64,
    beneath: u64,
    text: String,
}

/// Figures end where their headings do.
fn rows(annotation: &str) -> Vec<Row> {
    let mut lines = annotation.split("\n\n").nth(1).unwrap().lines();
    let heading = lines.next().unwrap();
    let end = |name: &str| heading.find(name).unwrap() + name.len();
    let figure = |text: &str| text.trim().replace(',', "").parse().unwrap_or(0);
    let before_beneath = if heading.contains("calls") { "calls" } else { "share" };
    let row = |line: &str| Row {
        cost: figure(&line[..end("cost")]),
        beneath: figure(&line[end(before_beneath)..end("beneath")]),
        text: line[end("address")..].trim().into(),
    };
    lines.map(row).collect()
}

#[test]
fn each_instruction_has_the_count_that_follows_from_the_source() {
    let thumb = (Target::Arm, &["-g", "-mthumb"][..]);
    for (target, flags) in
        Target::ALL.map(|target| (target, &["-g"][..])).into_iter().chain([thumb])
    {
        let sandbox = Sandbox::with(&Build::new(target, "counts.S").flags(flags));
        sandbox.profile(0, &["--exact", "--deterministic", "--period", "1000"]);
        let annotate =
            |arguments: &[&str]| sandbox.exits(0, &[&["annotate", "run"], arguments].concat());
        // Two calls, each of two loads, 100,000 rounds of seven instructions, and a return.
        let cold = annotate(&["cold"]);
        let listed = rows(
            &cold
                .shows(&["1,400,006", "counted", "entries: 2", "callers of cold", "counts.S:"])
                .stdout,
        );
        let costs = Vec::from_iter(listed.iter().map(|row| row.cost));
        assert_eq!(costs, [&[2, 2][..], &[200_000; 7], &[2]].concat(), "{target:?}: {listed:?}");
        assert!(listed[2..7].iter().all(|row| row.text.contains("nop")), "{listed:?}");
        assert!(!cold.stdout.contains(".insn"), "{}", cold.stdout);

        let main = rows(&annotate(&["guest_main"]).stdout);
        let call = |name: &str| main.iter().find(|row| row.text.contains(name)).unwrap();
        assert_eq!([call("<hot>").cost, call("<boot_long>").cost], [1, 0], "{main:?}");
        assert_eq!(call("<hot>").beneath, 6_000_003);
        annotate(&["guest_main"]).shows(&["lines that call", "[to hot]"]);
        assert_eq!(rows(&annotate(&["boot_short"]).stdout)[2].cost, 1_000_000);
        assert_eq!(rows(&annotate(&["everywhere", "--phase", "run"]).stdout)[2].cost, 300_000);
    }
}

#[test]
fn samples_are_marked_and_a_wrong_name_gets_the_near_ones() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "counts.S"));
    sandbox.profile(0, &["--period", "101"]);
    let printed = sandbox.exits(0, &["annotate", "run", "warm"]);
    let listed = rows(&printed.shows(&["sampled; total"]).stdout);
    listed[2..7].iter().for_each(|row| assert_near(row.cost as f64, 4e5, 4e4, "one of five"));
    sandbox.exits(1, &["annotate", "run", "worm"]).says(&["choose from warm"]);
    sandbox
        .exits(1, &["annotate", "run", "warm", "--phase", "boot"])
        .says(&["no cost in the boot"]);
}

#[test]
fn an_inlined_function_is_listed_in_each_function_that_contains_it() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "review.c").flags(&["-g"]));
    sandbox.profile(0, &["--exact", "--deterministic"]);
    let printed = sandbox.exits(0, &["annotate", "run", "spin"]);
    let costs = printed.stdout.lines().filter(|line| line.contains("bnez"));
    let costs = Vec::from_iter(costs.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(
        costs,
        ["400,000", "100,000", "50,000", "100,000", "3,000,000"],
        "{}",
        printed.stdout
    );
}

#[test]
fn the_focus_has_the_terminals_table_with_its_callers_and_callees() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "review.c"));
    let printed = sandbox.profile(0, &["--period", "1000", "--focus", "^receive$"]).stdout;
    let names = |title: &str| {
        let table = printed.split("\n\n").find(|table| table.contains(title)).expect(title);
        Vec::from_iter(table.lines().skip(1).filter_map(|line| line.rsplit(' ').next()))
    };
    assert_eq!(names("hottest in the focus")[..2], ["checksum", "receive"]);
    assert_eq!(
        [names("callers of the focus"), names("callees of the focus")],
        [["guest_main"], ["checksum"]]
    );
    assert!(!printed.contains("reply"), "{printed}");
}
