//! The heap's peak and leaks, which follow from the source of `heap.c`, and from a leak in the demo kernel.

use qperf_ci::Target;
use qperf_ci::demo::Edit;

use super::{guest, measure, rows};
use crate::support::{Sandbox, edited_short_demo};

#[track_caller]
fn assert_heap(sandbox: &Sandbox, cpus: u64, what: &str) {
    let rows_of = |name| {
        Vec::from_iter(
            rows(sandbox, name).into_iter().map(|row| row.replace("secondary_start", "_start")),
        )
    };
    let mut sums = std::collections::BTreeMap::<String, [u64; 2]>::new();
    for row in rows_of("run/heap.csv").into_iter().chain(rows_of("run/leaks.csv")) {
        let [bytes, count, key] = Vec::from_iter(row.rsplitn(3, ',')).try_into().unwrap();
        let sum = sums.entry(key.replace("_start;guest_main", "main")).or_default();
        *sum = [sum[0] + count.parse::<u64>().unwrap(), sum[1] + bytes.parse::<u64>().unwrap()];
    }
    let (kept, leaked) = ([1, 100], [3 * cpus, 72 * cpus]);
    let expected = [
        ("boot,end,main", kept),
        ("boot,main", kept),
        ("boot,peak,main", kept),
        ("post,end,main;forgets", leaked),
        ("post,peak,main", kept),
        ("post,peak,main;forgets", leaked),
        ("workload,end,main", kept),
        ("workload,end,main;forgets", leaked),
        ("workload,main;forgets", leaked),
        ("workload,peak,main", kept),
        ("workload,peak,main;holds", [2 * cpus, 1260 * cpus]),
    ];
    assert_eq!(
        Vec::from_iter(sums.iter().map(|(key, &sum)| (key.as_str(), sum))),
        expected,
        "{what}"
    );
}

#[test]
fn the_peak_and_the_leaks_are_right_to_the_byte_on_every_architecture() {
    for target in Target::ALL {
        let sandbox = Sandbox::with(&guest(target, "heap.c", ""));
        measure(&sandbox, target, 0, "").shows(&["likely leaks of the workload", "forgets"]);
        assert_heap(&sandbox, 1, target.name());
    }
}

#[test]
fn vcpus_share_one_heap_and_each_has_a_stack() {
    for (target, flags) in
        [(Target::Riscv64, "--smp 3"), (Target::Aarch64, "--smp 3 --deterministic")]
    {
        let sandbox = Sandbox::with(&guest(target, "heap.c", "-DCPUS=3"));
        measure(&sandbox, target, 0, flags);
        assert_heap(&sandbox, 3, flags);
        assert_eq!(rows(&sandbox, "run/stack-usage.csv").len(), 3, "{flags}");
    }
}

#[test]
fn the_graphs_the_page_and_a_later_report_have_the_heap() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, "heap.c", ""));
    measure(&sandbox, Target::Riscv64, 0, "--bench forgets");
    assert!(sandbox.read("run/heap.workload.peak.svg").contains("holds (1,260 bytes"));
    assert!(sandbox.read("run/heap.benchmarks.leaks.svg").contains("forgets (72 bytes"));
    assert!(
        rows(&sandbox, "run/leaks.csv")
            .contains(&"benchmark forgets,_start;guest_main;forgets,3,72".into())
    );
    let tables = sandbox.page_data("run/flamegraph.html")["memory"].to_string();
    assert!(tables.contains(r#"["72","3","_start → guest_main → forgets"]"#), "{tables}");
    assert!(sandbox.read("run/report.md").contains("| 72 | 3 | `_start → guest_main → forgets` |"));
    sandbox.exits(0, &["report", "run", "--out", "again"]);
    assert_eq!(sandbox.read("again/heap.csv"), sandbox.read("run/heap.csv"));

    sandbox.profile(0, &["--exact"]);
    assert!(
        !sandbox.path("run/heap.csv").exists()
            && !sandbox.path("run/heap.workload.peak.svg").exists()
    );
}

#[test]
fn an_allocator_that_is_not_known_is_named_by_a_flag() {
    let sandbox = Sandbox::with(&guest(Target::CortexM, "heap.c", "-DUNKNOWN"));
    measure(&sandbox, Target::CortexM, 0, "").shows(&["--allocator"]);
    assert!(!sandbox.path("run/heap.csv").exists());
    sandbox.profile(0, &["--allocator", "pool_get:arg0,pool_put"]);
    assert_eq!(rows(&sandbox, "run/leaks.csv")[1], "workload,_start;guest_main;forgets,3,72");
    measure(&sandbox, Target::CortexM, 1, "--allocator pool_got:arg0,pool_put")
        .says(&["pool_got", "pool_get"]);
    measure(&sandbox, Target::CortexM, 1, "--allocator pool_get:arg1,pool_put")
        .says(&["arg1 of \"pool_get\" does not exist"]);
    measure(&sandbox, Target::CortexM, 1, "--allocator pool_resize:arg0,pool_put")
        .says(&["is a pointer"]);
    sandbox.build("guest.elf", &guest(Target::CortexM, "heap.c", "-DUNKNOWN -DLARGEST=0"));
    measure(&sandbox, Target::CortexM, 0, "--allocator pool_get:arg0,pool_put")
        .says(&["returned 0 from every call"]);
}

#[test]
fn a_wrapper_that_zephyr_always_inlines_hides_nothing() {
    let sandbox = Sandbox::with(&guest(Target::Riscv32, "wrapped_heap.c", ""));
    measure(&sandbox, Target::Riscv32, 0, "");
    assert_eq!(
        rows(&sandbox, "run/heap.csv"),
        ["run,peak,_start;guest_main;k_malloc,1,300", "run,end,_start;guest_main;k_malloc,1,40"]
    );
}

#[test]
fn rusts_allocator_is_known() {
    let (sandbox, start) = (Sandbox::new(), "qperf_guest_hooks::workload_start();");
    let leak = "{ let mut words = alloc::vec![0_u64; 10]; words.reserve_exact(40); core::hint::black_box(words.leak()); }";
    let edit = Edit { file: "src/main.rs", old: start, new: &format!("{start} {leak}") };
    let [before, after] = [&[][..], &[edit]].map(|edits| {
        sandbox.record(&[
            "--elf",
            &edited_short_demo(Target::Riscv64, edits),
            "--memory",
            "--deterministic",
        ]);
        sandbox.json("run/report.json")["heap"][1].clone()
    });
    assert!(before["peak"]["bytes"].as_u64().unwrap() > 100_000, "{before}");
    assert_eq!(after["leaks"]["bytes"], before["leaks"]["bytes"].as_u64().unwrap() + 400);
    let report = sandbox.read("run/report.md");
    let row = report.lines().find(|it| it.starts_with("| 400 | 1 |")).unwrap_or(&report);
    assert!(row.ends_with(" → alloc::vec::Vec::reserve_exact` |"), "{row}");
}

#[test]
fn a_heap_whose_calls_cannot_all_be_seen_has_no_figures() {
    let target = Target::Riscv64;
    let builds = [
        (guest(target, "heap.c", "-DINLINED"), "\"malloc\" is inlined"),
        (guest(target, "heap.c", "-g0"), "no debug information"),
        (guest(target, "heap.c", "-DRESETS"), "handed out again"),
    ];
    for (build, cause) in builds {
        let sandbox = Sandbox::with(&build);
        measure(&sandbox, target, 0, "").says(&[cause]);
        assert!(
            !sandbox.path("run/heap.csv").exists()
                && sandbox.json("run/report.json")["heap"].is_null()
        );
        assert_eq!(rows(&sandbox, "run/stack-usage.csv").len(), 1);
    }
    // A named allocator's blocks alone would pass for the whole heap.
    let sandbox = Sandbox::with(&guest(target, "heap.c", "-DINLINED"));
    measure(&sandbox, target, 0, "--allocator also_forgets:8,put_byte")
        .says(&["no figures for the heap, as \"malloc\" is inlined", "--allocator none"]);
    assert!(!sandbox.path("run/heap.csv").exists());
    let sandbox = Sandbox::with(&guest(target, "heap.c", "-DINLINED -DUNKNOWN"));
    measure(&sandbox, target, 1, "--allocator pool_get:arg0,pool_put")
        .says(&["pool_get", "inlined"]);
    measure(&sandbox, target, 2, "--only workload").says(&["--memory follows every instruction"]);
}
