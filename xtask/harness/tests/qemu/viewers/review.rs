//! From a failed check to the line that grew, with nothing but what the check wrote.

use std::fs;

use qperf_ci::guests::Build;
use qperf_ci::{Target, repo_root};

use super::run_script;
use crate::support::{Sandbox, text};

const OLD_LINE: &str = "spin(rounds / 4);";
const NEW_LINE: &str = "spin(rounds / 2);";

/// Builds an edited `review.c`, and gives the number of the line that is edited.
fn build(sandbox: &Sandbox, above: &str, line: &str) -> usize {
    let guests = repo_root().join("ci/guests");
    let source = above.to_owned()
        + &fs::read_to_string(guests.join("review.c")).unwrap().replace(OLD_LINE, line);
    sandbox.write("review.c", &source);
    let guest = Build::new(Target::Riscv64, &text(&sandbox.path("review.c")));
    sandbox.build("guest.elf", &guest.flags(&["-g", "-I", &text(&guests)]));
    source.lines().position(|it| it.contains(line)).unwrap() + 1
}

fn git(sandbox: &Sandbox, arguments: &str) {
    let words = format!("-c user.name=qperf -c user.email=qperf@example.invalid {arguments}");
    let output = sandbox.program("git", &Vec::from_iter(words.split(' '))).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_diff_page_and_annotate_lead_to_the_line_though_it_moved_and_the_source_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.write("qperf.toml", "elf = 'guest.elf'\nperiod = 1000\n[case.a]");
    build(&sandbox, "", OLD_LINE);
    ["init", "add review.c", "commit --message first"].iter().for_each(|it| git(&sandbox, it));
    let check = |status, folder: &str| {
        sandbox.exits(status, &["check"]);
        fs::rename(sandbox.path("target/qperf/check/a"), sandbox.path(folder)).unwrap();
    };
    sandbox.exits(0, &["check", "--save-baseline"]);
    check(0, "same");
    let line = build(&sandbox, "/* Two */\n/* lines. */\n", NEW_LINE);
    check(3, "grown");
    fs::remove_file(sandbox.path("review.c")).unwrap();
    let place = format!("review.c:{line}");
    run_script(&sandbox, "review.js", &[&place, NEW_LINE]);

    let cause = &sandbox.json("grown/diff.json")["phases"][0]["causes"][0];
    assert!(cause["name"] == "checksum" && cause["lines"][0]["line"] == line, "{cause}");
    for base in ["same", "qperf-baselines/a.toml"] {
        let printed = sandbox.exits(0, &["annotate", base, "grown", "checksum"]);
        let grown = Vec::from_iter(
            printed
                .stdout
                .lines()
                .filter(|row| row.contains("review.c:") && row.contains("  +200,0")),
        );
        assert!(
            matches!(grown[..], [row] if row.ends_with(&format!("{place}  {NEW_LINE}"))),
            "{}",
            printed.stdout
        );
    }
    sandbox.exits(0, &["annotate", "same", "checksum"]).shows(&[OLD_LINE]);
    sandbox.exits(2, &["annotate", "same", "grown", "checksum", "--cpu", "0"]).says(&["--cpu=0"]);
}
