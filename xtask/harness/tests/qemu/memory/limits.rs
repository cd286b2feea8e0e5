//! Sizes, and memory in `diff`, `check` and the history.

use qperf_ci::Target;

use super::guest;
use crate::gate::Project;
use crate::support::Sandbox;

const CONFIG: &str = "build = 'mkdir -p out && cp source.elf out/kernel.elf'\nelf = 'out/kernel.elf'\n[case.a]\nmemory = true\n";

fn project(source: &str, limits: &str) -> Project {
    let project = Project::new();
    project.write("qperf.toml", &format!("{CONFIG}{limits}"));
    build(&project, source, "");
    project.commit("measure memory");
    project
}

fn build(project: &Project, source: &str, macros: &str) {
    project.sandbox.build("repo/source.elf", &guest(Target::Riscv64, source, macros));
}

#[test]
fn sizes_are_those_of_llvm_size_and_a_diff_names_the_symbol_that_grew() {
    let sandbox = Sandbox::new();
    for (name, macros) in [("base", ""), ("new", "-DSTATIC=10240")] {
        let elf = format!("{name}.elf");
        sandbox.build(&elf, &guest(Target::CortexM, "heap.c", macros));
        sandbox.exits(0, &["--elf", &elf, "--out", name]).shows(&["flash", "RAM"]);
        let printed = sandbox.llvm("llvm-size", &[&elf]).stdout;
        let sizes =
            Vec::from_iter(printed.split_whitespace().filter_map(|it| it.parse::<u64>().ok()));
        let size = sandbox.json(&format!("{name}/report.json"))["sizes"][0].clone();
        assert_eq!([&size["flash"], &size["ram"]], [sizes[0] + sizes[1], sizes[1] + sizes[2]]);
    }
    sandbox.exits(0, &["diff", "base", "new"]).shows(&["bytes of RAM: +10,240 in table_of_names"]);
    assert!(sandbox.read("new/diff.md").contains("+10,240 in table_of_names"));
    assert_eq!(sandbox.json("new/diff.json")["memory"]["RAM"]["change"], 10240);
}

#[test]
fn sixty_four_more_bytes_of_stack_break_a_limit_by_name() {
    let project = project("depth.c", "[[case.a.limit]]\nfigure = 'stack'\nabsolute = 32\n");
    project.exits(0, "check --save-baseline");
    build(&project, "depth.c", "-DFRAME=1016");
    project.exits(0, "check").shows(&["bytes of stack of _start: +16 in leaf"]);
    build(&project, "depth.c", "-DFRAME=1064");
    for command in ["check", "check --base main"] {
        project.exits(3, command).says(&["stack of _start: ", "with +64 in leaf"]);
    }
    build(&project, "depth.c", "-DFRAME=4000 -DROOM=2048");
    project.exits(4, "check --base main").says(&["overflowed"]);
}

#[test]
fn an_interrupt_that_comes_at_another_moment_is_no_growth_but_a_larger_handler_is() {
    let limits =
        "[[case.a.limit]]\nfigure = 'stack'\nabsolute = 0\n[[case.a.limit]]\nrelative = '1000%'\n";
    let project = project("depth.c", limits);
    let check = |status, macros, command| {
        build(&project, "depth.c", macros);
        let printed = project.exits(status, command);
        (
            project.sandbox.json("repo/target/qperf/check/a/report.json")["stacks"][0]["bytes"]
                .as_u64()
                .unwrap(),
            printed,
        )
    };
    let (before, _) = check(0, "-DTICK_IN_FRAME=0", "check --save-baseline");
    assert!(check(0, "-DTICK_IN_FRAME=1", "check").0 > before + 1000);
    let (after, printed) = check(3, "-DTICK_IN_FRAME=0 -DFRAME=1064", "check");
    printed.says(&["stack of handlers: ", "with +64 in leaf"]);
    assert_eq!(after, before);
}

#[test]
fn a_heap_that_cannot_be_followed_cannot_pass_unless_only_stacks_are_wanted() {
    let project = project("heap.c", "");
    build(&project, "heap.c", "-g0");
    project.commit("strip");
    project.exits(1, "check --base HEAD").says(&["no debug information", "--allocator none"]);
    project.write("qperf.toml", &format!("{CONFIG}allocator = ['none']\n"));
    project.commit("measure only stacks");
    project.exits(0, "check --base HEAD");
}

#[test]
fn a_leak_of_sixteen_bytes_fails_with_no_limit_given_and_stays_in_the_history() {
    let project = project("heap.c", "[[case.a.limit]]\nfigure = 'ram'\nabsolute = 1000\n");
    project.exits(0, "check --base main");
    build(&project, "heap.c", "-DLEAK=16");
    let cause = "+16 in _start → guest_main → also_forgets";
    project.exits(3, "check --base main").says(&["leaks in workload: 88 bytes", cause]);
    assert!(project.read("target/qperf/check/summary.md").contains(cause));
    project.exits(0, "runs --case a").shows(&["leaks in workload", " 72 ", " 88 "]);
    build(&project, "heap.c", "-DSTATIC=10240");
    project.exits(3, "check --base main").says(&["RAM: ", "with +10,240 in table_of_names"]);
}
