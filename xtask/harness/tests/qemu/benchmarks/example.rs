//! The suite in `examples/firmware-suite`, copied into a repository as a user would copy it.

use std::{env, fs};

use qperf_ci::{Program, repo_root};

use crate::gate::Project;
use crate::support::{Printed, tools};

#[test]
fn the_example_passes_its_gate_and_fails_it_for_one_benchmark_on_one_board() {
    let project = Project::new();
    for name in [".gitignore", "qperf.toml", "board.h", "board.c", "board.ld", "suite.c"] {
        project.write(
            name,
            &fs::read_to_string(repo_root().join("examples/firmware-suite").join(name)).unwrap(),
        );
    }
    let compiler = tools().program(Program::ArmGcc).unwrap();
    let folders = env::split_paths(&env::var_os("PATH").unwrap()).collect::<Vec<_>>();
    let path =
        env::join_paths(compiler.parent().map(Into::into).into_iter().chain(folders)).unwrap();
    let qperf = |status, arguments| {
        Printed::expecting(status, project.qperf(arguments).env("PATH", &path).output().unwrap())
    };
    project.commit("the suite");
    qperf(0, "check --base HEAD")
        .shows(&["suite-m0-Os  suite-m0-O2  suite-m4-Os  suite-m4-O2", "instructions per item"]);

    let source = project.read("suite.c");
    let wait = "#ifdef __ARM_ARCH_6M__\n    for (volatile int round = 0; round < 300; round++) {}\n#endif\n    return ~crc;";
    project.write("suite.c", &source.replace("    return ~crc;", wait));
    project.commit("slower");
    let failed = qperf(3, "check --base HEAD~");
    failed.says(&["case suite-m0-Os: the same work in benchmark crc32", "because crc32 "]);
    assert_eq!(failed.stdout.matches("%) regressed").count(), 2, "{}", failed.stdout);

    let history = qperf(0, "runs --case suite-m0-O2").stdout;
    let row = history.lines().find(|line| line.starts_with("crc32 ")).unwrap();
    let costs = Vec::from_iter(row.split_whitespace().filter_map(|word| word.parse::<f64>().ok()));
    assert!(matches!(costs[..], [before, after] if before < after), "{history}");

    project.write("suite.c", &source.replace("bit < 8", "bit < 7"));
    qperf(4, "check --base HEAD~ --case suite-m4-O2");
}
