//! `--memory` on Debian's Linux, whose workload opens some files and keeps them.

use qperf_ci::{Target, linux};

use super::{rows, stack};
use crate::linux::booting;
use crate::support::{Sandbox, tools};

const KEPT_FILES: u64 = 7;

#[test]
#[ignore = "downloads Linux"]
fn linux_has_a_stack_for_each_task_and_the_files_that_a_workload_leaves_open() {
    let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), Target::Aarch64).unwrap());
    let mut flags = booting(&sandbox, &linux, "");
    let open = String::from_iter((3..3 + KEPT_FILES).map(|file| format!(" {file}</init")));
    // The console sends a marker some time after the shell has written it.
    let init = format!(
        "#!/bin/sh\necho START; /bin/busybox sleep 1; exec{open}; echo STOP; /bin/busybox poweroff -f\n"
    );
    linux::initrd_with(&linux, &init, &sandbox.path("initrd")).unwrap();
    let more = ["--memory", "--deterministic", "--start-marker", "START", "--stop-marker", "STOP"];
    flags.extend(more.map(String::from));
    sandbox.exits(0, &flags);

    let report = sandbox.json("run/report.json");
    for task in ["kthreadd", "ksoftirqd/0"] {
        let own = stack(&report, task);
        assert!(own["size"] == 16384 && own["bytes"].as_u64().unwrap() > 200, "{own}");
    }
    assert!(stack(&report, "interrupt stack")["bytes"].as_u64().unwrap() > 200);
    let agreement = &sandbox.json("run/resolve.workload.stats.json")["agreement"];
    let [compared, percent] = ["compared", "percent"].map(|key| agreement[key].as_f64().unwrap());
    assert!(compared > 1000.0 && percent >= 99.5, "{agreement}");
    let leaks = rows(&sandbox, "run/leaks.csv");
    let files = leaks.iter().filter(|it| {
        it.starts_with("workload,")
            && it.contains(";do_sys_openat2;do_filp_open;path_openat;alloc_empty_file,")
    });
    let counts = files.map(|it| it.rsplit(',').nth(1).unwrap().parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), KEPT_FILES);
}
