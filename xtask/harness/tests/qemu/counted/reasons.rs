//! A comparison tells a function that is called more from one that got slower, and names the line.

use qperf_ci::Target;
use qperf_ci::guests::Build;
use serde_json::json;

use crate::support::{Sandbox, assert_near};

const SOURCE: &str = include_str!("../../../../../ci/guests/blame.c");

fn line_with(text: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn check_blames_the_caller_for_more_calls_and_the_function_for_a_slower_entry() {
    let guest = Build::new(Target::Riscv64, "blame.c").flags(&["-g"]);
    let sandbox = Sandbox::with(&guest);
    sandbox.write(
        "qperf.toml",
        "[case.files]\nelf = 'guest.elf'\n[[case.files.limit]]\nrelative = '1%'\n",
    );
    sandbox.exits(0, &["check", "--save-baseline"]);

    for (edit, expected, sentence) in [
        (
            "-DEXTRA_CALL",
            json!([
                "write_file",
                "copy",
                line_with("copy(30)"),
                ["_start", "guest_main", "write_file", "copy"]
            ]),
            "write_file calls copy more often, from 50 to 100 calls, at blame.c:",
        ),
        (
            "-DREADS_IN_ALL=120",
            json!([
                "guest_main",
                "read_file",
                line_with("read_file();"),
                ["_start", "guest_main", "read_file"]
            ]),
            "guest_main calls read_file more often, from 100 to 120 calls",
        ),
        (
            "-DDEPTH=7",
            json!([
                "walk_tree",
                "walk_tree",
                line_with("depth - 1"),
                ["_start", "guest_main", "walk_tree"]
            ]),
            "walk_tree calls walk_tree more often, from 126 to 254 calls",
        ),
        (
            "-DSLOWER_COPY",
            json!([
                "copy",
                null,
                line_with("sink = 1"),
                ["_start", "guest_main", "read_file", "copy"]
            ]),
            "copy got slower",
        ),
    ] {
        sandbox.build("guest.elf", &guest.clone().flags(&[edit]));
        let printed = sandbox.exits(3, &["check"]);
        assert!(printed.stdout.contains(sentence), "{}", printed.stdout);
        let diff = sandbox.json("target/qperf/check/files/diff.json");
        let [reason] = &diff["phases"][0]["reasons"].as_array().unwrap()[..] else {
            panic!("{}", printed.stdout)
        };
        assert_eq!(
            json!(["function", "callee", "line", "call_path"].map(|key| &reason[key])),
            expected
        );
        let [explained, change] =
            [reason, &diff["phases"][0]].map(|it| it["change"].as_f64().unwrap());
        assert_near(explained, change, 0.1 * change, edit);
        let markdown = sandbox.read("target/qperf/check/files/diff.md");
        assert!(markdown.contains(&format!("`blame.c:{}", expected[2])), "{markdown}");
    }
}
