//! Where qperf is started, under which name, and where its output goes.

use std::fs::File;

use crate::markers::work_per_phase;
use crate::support::{Printed, Sandbox};

#[test]
fn a_subfolder_has_the_projects_config_and_store_and_a_tilde_is_the_home() {
    let sandbox = Sandbox::scripted(b"~GO~~END");
    sandbox.write(
        "project/qperf.toml",
        "elf = '~/guest.elf'\nstart-marker = 'GO'\nstop-marker = 'END'\ntimeout = 60",
    );
    sandbox.write("project/kernel/fs/notes", "");
    let exits_below = |status, line: &str| {
        let mut qperf = sandbox.command(&Vec::from_iter(line.split_whitespace()));
        qperf.current_dir(sandbox.path("project/kernel/fs")).env("HOME", sandbox.path(""));
        Printed::expecting(status, qperf.output().unwrap())
    };
    let below = |line: &str| exits_below(0, line);
    below("").says(&["working in"]);
    below("report latest --out ../../../run");
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    below("runs").shows(&["0001"]);
    below("diff 1 latest").shows(&["no change"]);
    below("annotate 1 work");
    below("doctor").shows(&["guest.elf"]);
    assert!(
        sandbox.path("project/target/qperf/0001").exists()
            && !sandbox.path("project/kernel/fs/target").exists()
    );

    // A path in a flag keeps its meaning, and the project's markers and store still apply.
    below("--elf ../../../guest.elf").says(&["working in"]);
    below("report 2 --out ../../../run");
    assert_eq!(work_per_phase(&sandbox), [1, 2, 0]);
    below("doctor ../../../guest.elf").shows(&["guest.elf"]);
    exits_below(2, "-- make qemu").says(&["would run in", "project"]);

    sandbox.write("project/kernel/fs/qperf.toml", "");
    below("--elf ../../../guest.elf --timeout 60");
    assert!(sandbox.path("project/kernel/fs/target/qperf/0001").exists());
}

#[test]
fn a_full_standard_output_is_a_failure_that_costs_no_file() {
    let sandbox = Sandbox::scripted(b"up\n~");
    for line in ["--elf guest.elf --timeout 60", "report latest --format tree", "runs", "events"] {
        let mut qperf = sandbox.command(&Vec::from_iter(line.split(' ')));
        let output = qperf.stdout(File::create("/dev/full").unwrap()).output().unwrap();
        Printed::expecting(1, output)
            .says(&["cannot write standard output", "`cargo-qperf clean`"]);
    }
    assert!(sandbox.folded("target/qperf/0001/stack.folded").total() > 0);
}

#[test]
fn help_and_messages_name_the_command_as_it_was_typed() {
    let sandbox = Sandbox::new();
    sandbox.exits(0, &["qperf", "--help"]).shows(&["cargo qperf --elf kernel.elf"]);
    sandbox.exits(0, &["--help"]).shows(&["cargo-qperf --elf kernel.elf"]);
}
