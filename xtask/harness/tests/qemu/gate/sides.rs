//! Both sides are built alike and apart, and the user's files stay as they are.

use std::fs;
use std::os::unix::fs::symlink;

use qperf_ci::Program;

use super::project::{Project, SHARED_KEYS, SLOWER};
use crate::support::{Printed, text, tools};

/// Runs `ROUNDS` rounds of two instructions, and more for each byte of the folder that it was built in.
const KERNEL: &str = "#include \"rounds.h\"\n.globl _start\n\
    _start: li t0, ROUNDS + MORE\n1: addi t0, t0, -1\nbnez t0, 1b\nla t0, path\n\
    2: lbu t1, 0(t0)\naddi t0, t0, 1\nbeqz t1, 4f\n3: addi t1, t1, -1\nbnez t1, 3b\nj 2b\n\
    4: li t0, 0x100000\nli t1, 0x5555\nsw t1, 0(t0)\n5: j 5b\npath: .string HERE\n";
/// As many do, it knows neither of the header nor of its own flags. It logs each compilation.
const MAKEFILE: &str = "SOURCE ?= .\nOBJECTS ?= out\nFLAGS ?= -DMORE=0\n-include .config\n\
    out/k.elf: $(OBJECTS)/k.o $(OBJECTS)/other.o\n\
    \tmkdir -p out && $(CC) -nostdlib -static -Wl,-N,-Ttext=0x80000000,--build-id=none $^ -o $@\n\
    $(OBJECTS)/%.o: $(SOURCE)/%.S\n\
    \techo >>$$BUILDS && mkdir -p $(OBJECTS) && $(CC) -g $(FLAGS) -DHERE='\"$(CURDIR)\"' -c $< -o $@\n";
const GROWTH: &str = "+2,000 ";

/// A project that is compiled from its source, with these top lines in its Makefile.
fn compiled(settings: &str) -> Project {
    let project = Project::new();
    let compiler = text(&tools().program(Program::RiscvGcc).unwrap());
    project.write("Makefile", &format!("CC = {compiler}\n{settings}\n{MAKEFILE}"));
    project.write("k.S", KERNEL);
    project.write("other.S", "nop\n");
    project.write("rounds.h", "#define ROUNDS 100001\n");
    project.write(".gitignore", "out\ntarget\n.config\n");
    project.write("qperf.toml", "[case.a]\nbuild = 'make'\nelf = 'out/k.elf'\n");
    project.commit("from source");
    project
}

impl Project {
    fn slow_down(&self) {
        self.write("k.S", &KERNEL.replace("+ MORE", "+ MORE + 1000"));
    }

    #[track_caller]
    fn check_with(&self, status: i32, variables: &[(&str, &str)]) -> Printed {
        let mut qperf = self.qperf("check --base HEAD");
        Printed::expecting(status, qperf.envs(variables.iter().copied()).output().unwrap())
    }

    /// The tree must show no change as it is, and the planted growth once it is slower.
    #[track_caller]
    fn assert_exact_with(&self, variables: &[(&str, &str)]) {
        self.check_with(0, variables).shows(&["no change"]);
        self.slow_down();
        self.check_with(3, variables).says(&[GROWTH]);
    }

    fn make(&self, variables: &[(&str, &str)]) {
        let mut make = self.program("make", "");
        Printed::expecting(0, make.envs(variables.iter().copied()).output().unwrap());
    }
}

#[test]
fn a_build_that_updates_submodules_leaves_the_users_repository_whole() {
    let (project, module) = (Project::new(), Project::new());
    project.git("config protocol.file.allow always");
    project.git(&format!("-c protocol.file.allow=always submodule add '{}' os", module.root()));
    let keys = SHARED_KEYS.replace("cp source", "git submodule update --init && cp os/source");
    project.write("qperf.toml", &(keys + "[case.a]"));
    project.commit("the base");
    module.kernel(&[SLOWER]);
    module.commit("slower");
    for status in [0, 3] {
        let before = project.files();
        project.exits(status, "check --base HEAD");
        assert!(project.files() == before);
        project.git("status");
        project.git("-C os pull --ff-only");
    }
}

#[test]
fn the_guest_cannot_tell_the_sides_apart_by_their_path_and_the_users_build_folder_is_untouched() {
    let project = compiled("");
    project.assert_exact_with(&[]);
    assert!(!project.sandbox.path("repo/out").exists());
}

#[test]
fn a_regression_that_an_edit_explains_needs_one_run_a_side() {
    let project = compiled("");
    project.slow_down();
    let printed = project.check_with(3, &[]);
    assert!(!printed.stdout.contains("schedules"), "{}", printed.stdout);
}

#[test]
fn a_variable_that_points_into_the_repository_points_at_each_sides_own_source() {
    for through_link in [false, true] {
        let project = compiled("");
        symlink(project.root(), project.sandbox.path("link")).unwrap();
        let source =
            if through_link { text(&project.sandbox.path("link")) } else { project.root() };
        project.assert_exact_with(&[("SOURCE", &source)]);
    }
}

#[test]
fn a_build_that_compiles_the_users_source_or_another_checkouts_is_refused() {
    let project = compiled("");
    project.git("clone . ../second");
    project.slow_down();
    let second = text(&project.sandbox.path("second"));
    project.check_with(1, &[("SOURCE", &second)]).says(&["second/k.S", "compared with itself"]);

    project
        .write("Makefile", &format!("SOURCE = {}\n{}", project.root(), project.read("Makefile")));
    project.commit("an absolute path");
    project.check_with(1, &[]).says(&["repo/k.S", "compared with itself"]);
}

#[test]
fn objects_in_a_folder_that_a_variable_names_are_kept_apart() {
    let project = compiled("");
    let folder = text(&project.sandbox.path("objects"));
    let variables = [("OBJECTS", folder.as_str())];
    project.make(&variables);
    let before = project.sandbox.contents("objects");
    project.assert_exact_with(&variables);
    assert!(project.sandbox.contents("objects") == before);

    // Nothing shows that this folder is for objects, until a build has written some.
    let project = compiled("OBJECTS = $(SPOT)");
    let folder = text(&project.sandbox.path("spot"));
    project.slow_down();
    project.check_with(3, &[("SPOT", &folder)]).says(&[GROWTH]);
    project.commit("slower");
    fs::remove_dir_all(&folder).unwrap();
    project.qperf("bisect HEAD^ HEAD").env("SPOT", &folder).output().unwrap();
    project.take_builds();
    project.make(&[("SPOT", &folder)]);
    assert_eq!(project.take_builds(), 2, "another commit's objects passed for the user's");
}

#[test]
fn an_ignored_config_reaches_both_sides_or_neither() {
    for (include, total) in [("", 2), ("include = ['.config']", 1)] {
        let project = compiled("");
        project.write("qperf.toml", &(project.read("qperf.toml") + include));
        project.commit("the keys");
        project.write(".config", "FLAGS = -DMORE=-50000\n");
        project.assert_exact_with(&[]);
        let figure =
            &project.sandbox.json("repo/target/qperf/check/results.json")["cases"][0]["figures"][0];
        assert_eq!(figure["base"].as_u64().unwrap() / 100_000, total, "{figure}");
    }
    let project = compiled("");
    project.write("qperf.toml", &(project.read("qperf.toml") + "include = ['.confg']"));
    project.check_with(1, &[]).says(&["cannot include .confg"]);
}

#[test]
fn what_the_users_own_build_left_is_no_part_of_the_change_even_if_git_does_not_ignore_it() {
    let project = compiled("");
    project.write(".gitignore", "");
    project.commit("nothing is ignored");
    project.make(&[("FLAGS", "-DMORE=-50000")]);
    project.assert_exact_with(&[]);
}

#[test]
fn a_second_check_compiles_only_what_was_edited_but_starts_over_for_a_header_or_a_flag() {
    let project = compiled("");
    let check = |status, more: &str| {
        project.check_with(status, &[]).shows(&[more]);
        project.take_builds()
    };
    assert_eq!([check(0, "no change"), check(0, "no change")], [4, 0]);
    project.slow_down();
    assert_eq!(check(3, GROWTH), 2);
    project.write("k.S", KERNEL);
    assert_eq!(check(0, "no change"), 2);
    project.write("rounds.h", "#define ROUNDS 101001\n");
    assert_eq!(check(3, GROWTH), 4);
    project.git("checkout rounds.h");
    project.write("Makefile", &project.read("Makefile").replace("MORE=0", "MORE=1000"));
    assert_eq!(check(3, GROWTH), 4);
}

#[test]
fn the_base_is_run_again_whenever_other_bytes_would_boot() {
    let project = Project::new();
    for (name, macros) in [("old.elf", &[][..]), ("new.elf", &[SLOWER])] {
        project.kernel(macros);
        fs::rename(project.sandbox.path("repo/source.elf"), project.sandbox.path(name)).unwrap();
    }
    let link = project.sandbox.path("current.elf");
    project.write("qperf.toml", &(SHARED_KEYS.replace("source.elf", &text(&link)) + "[case.a]"));
    project.commit("a kernel from outside");
    for (target, is_cached) in [("old.elf", false), ("old.elf", true), ("new.elf", false)] {
        let _ = fs::remove_file(&link);
        symlink(target, &link).unwrap();
        let printed = project.exits(0, "check --base HEAD");
        assert_eq!(
            printed.shows(&["no change"]).stderr.contains("is cached"),
            is_cached,
            "{target}"
        );
    }
    assert!(!project.exits(0, "check --base HEAD --no-cache").stderr.contains("is cached"));
}

#[test]
fn no_hook_of_the_users_runs_in_a_sides_folder() {
    let project = Project::new();
    let (hooks, log) = (project.sandbox.path("hooks"), project.sandbox.path("hooked"));
    for hook in ["post-checkout", "post-index-change", "monitor"] {
        project
            .sandbox
            .write_script(&format!("hooks/{hook}"), &format!("echo {hook} >>'{}'", text(&log)));
    }
    let keys =
        SHARED_KEYS.replace("cp source", "git checkout HEAD -- . && git status && cp source");
    project.write("qperf.toml", &(keys + "[case.a]"));
    project.commit("a build that runs git");
    project
        .sandbox
        .write("config", format!("[core]\nhooksPath = {0}\nfsmonitor = {0}/monitor", text(&hooks)));
    let config = text(&project.sandbox.path("config"));
    project.check_with(0, &[("GIT_CONFIG_GLOBAL", &config)]);
    assert!(!log.exists(), "{}", project.sandbox.read("hooked"));
    project.program("git", "checkout HEAD -- .").env("GIT_CONFIG_GLOBAL", config).output().unwrap();
    assert!(log.exists());
}

#[test]
fn a_neighbouring_repository_is_reached_through_the_parent_folder() {
    let project = compiled("FLAGS = -include ../library/more.h");
    project.sandbox.write("library/more.h", "#define MORE 7\n");
    project.git("init ../library");
    project.assert_exact_with(&[]);
}

#[test]
fn a_compilers_error_in_the_base_is_shown_and_a_change_that_mends_it_can_be_accepted() {
    let project = compiled("");
    project.write("k.S", "#error the base is broken\n");
    project.commit("broken");
    project.write("k.S", KERNEL);
    project.check_with(1, &[]).says(&[
        "could not be measured",
        "error: #error the base is broken",
        "--accept a",
    ]);
    assert!(project.read("target/qperf/check/summary.md").contains("the base is broken"));
    project.exits(0, "check --base HEAD --accept a").shows(&["case a: accepted"]);
    project.write("k.S", "#error so is the change\n");
    project.exits(1, "check --base HEAD --accept a").says(&["so is the change"]);
}

#[test]
fn objects_that_are_built_in_a_repository_beside_this_one_are_each_sides_own() {
    let project = compiled("SOURCE = ../sdk\nOBJECTS = ../sdk\nFLAGS = -I. -DMORE=0");
    project.git("init ../sdk");
    for name in ["k.S", "other.S"] {
        let [from, to] = ["repo", "sdk"].map(|it| project.sandbox.path(it).join(name));
        fs::rename(from, to).unwrap();
    }
    project.commit("with an SDK");
    project.check_with(0, &[]).shows(&["no change"]);
    project.write("rounds.h", "#define ROUNDS 101001\n");
    project.check_with(3, &[]).says(&[GROWTH]);

    // The user's own objects are up to date as far as this Makefile knows.
    project.make(&[]);
    project.check_with(1, &[]).says(&["../sdk/", "remove your own objects"]);
}

#[test]
fn a_project_that_moves_to_another_folder_must_be_accepted() {
    let project = Project::new();
    fs::create_dir(project.sandbox.path("repo/firmware")).unwrap();
    project.kernel(&[SLOWER]);
    project.git("mv qperf.toml source.elf firmware");
    for (status, flags) in [(1, ""), (0, "--accept a")] {
        let mut qperf = project.qperf(&format!("check --base HEAD {flags}"));
        let output = qperf.current_dir(project.sandbox.path("repo/firmware")).output().unwrap();
        Printed::expecting(status, output).says(&["the base has it at qperf.toml"]);
    }
}

#[test]
fn a_shallow_clone_is_judged_only_if_it_shows_the_fork() {
    let project = Project::new();
    let fork = project.git("rev-parse HEAD");
    project.git("branch next");
    project.git("switch --create slower");
    project.commit("nothing yet");
    project.kernel(&[SLOWER]);
    project.commit("slower");
    project.git("switch next");
    project.commit("harmless");
    project.git("switch main");
    project.git("branch fork");
    project.kernel(&[SLOWER]);
    project.commit("as slow");
    let url = format!("file://{}", project.root());
    for (branch, base, status) in
        [("slower", "origin/main", 1), ("slower", &fork, 3), ("next", "origin/fork", 0)]
    {
        let clone = project.sandbox.path(&format!("clone-{status}"));
        let flags = format!("--depth 1 --no-single-branch --branch {branch}");
        project.git(&format!("clone {flags} '{url}' '{}'", text(&clone)));
        let output = project.qperf(&format!("check --base {base}")).current_dir(clone).output();
        let printed = Printed::expecting(status, output.unwrap());
        assert_eq!(printed.stderr.contains("git fetch --unshallow"), status == 1);
    }
}

#[test]
fn a_kernel_that_is_older_than_its_header_is_not_held_to_a_baseline() {
    let project = compiled("");
    project.write("other.S", "#include \"code.h\"\n");
    project.write("code.h", "nop\n");
    project.exits(0, "check --save-baseline");
    project.exits(0, "check");
    project.write("code.h", "nop\nnop\n");
    project.exits(1, "check").says(&["code.h", "from clean"]);
}

#[test]
fn an_included_dependency_is_not_trusted_when_the_change_may_move_its_pin() {
    let project = compiled("SOURCE = deps\nFLAGS = -I. -DMORE=0");
    let fetch = "mkdir -p deps && cp $(cat pin)/*.S deps";
    for (version, more) in [("v1", "+ MORE"), ("v2", "+ MORE + 1000")] {
        project.write(&format!("{version}/k.S"), &KERNEL.replace("+ MORE", more));
        project.write(&format!("{version}/other.S"), "nop\n");
    }
    project.write(".gitignore", "out\ntarget\ndeps\n");
    project.write("README.md", "");
    let (config, build) = (project.read("qperf.toml"), format!("'{fetch} && make'"));
    for (keys, status, says) in [
        (format!("{config}include = ['deps']"), 1, "edits pin, which may pin"),
        (config.replace("'make'", &build), 3, GROWTH),
    ] {
        project.write("qperf.toml", &keys);
        project.write("pin", "v1");
        project.commit("the base");
        project.write("deps/k.S", KERNEL);
        project.write("deps/other.S", "nop\n");
        project.write("README.md", &keys);
        project.check_with(0, &[]).shows(&["no change"]);
        project.write("pin", "v2");
        project.write("deps/k.S", &project.read("v2/k.S"));
        project.check_with(status, &[]).says(&[says]);
        project.exits(0, "check --base HEAD --accept a");
    }
}

#[test]
fn a_dependency_outside_the_repository_is_not_trusted_when_the_change_names_another_version() {
    let project = compiled("SOURCE = ../sdk\nFLAGS = -I. -DMORE=0");
    project.sandbox.write("sdk/bin/tool", "");
    project.sandbox.write("sdk/k.S", KERNEL);
    project.sandbox.write("sdk/other.S", "nop\n");
    project.write("sdk.lock", "sdk 1.4.0");
    project.commit("uses the kit");
    project.write("sdk.lock", "# A remark.\nsdk 1.4.0");
    project.check_with(0, &[]);
    project.write("sdk.lock", "sdk 1.5.0");
    project.check_with(1, &[]).says(&["edits sdk.lock, which may pin"]);
}

#[test]
fn a_west_workspace_is_not_trusted_when_the_change_edits_its_manifest() {
    let project = compiled("");
    project.sandbox.write(".west/config", "");
    project.write("west.yml", "revision: v1");
    project.commit("a manifest");
    project.write("Makefile", &(project.read("Makefile") + "# A remark.\n"));
    project.check_with(0, &[]);
    project.write("west.yml", "revision: v2");
    project.check_with(1, &[]).says(&["edits west.yml"]);
}

#[test]
fn a_folder_that_git_does_not_track_is_named_with_its_cure() {
    for (settings, folder) in [("FLAGS = -include ../sdk/more.h", "../sdk"), ("", "empty")] {
        let project = compiled(settings);
        project.sandbox.write("sdk/more.h", "#define MORE 7\n");
        fs::create_dir(project.sandbox.path("repo/empty")).unwrap();
        let config = project.read("qperf.toml");
        let config = config.replace("'make'", &format!("'make && touch {folder}/done'"));
        project.write("qperf.toml", &config);
        project.commit("needs a folder");
        let cure = format!("include = [{folder:?}]");
        project.check_with(1, &[]).says(&[&cure]);
        project.write("qperf.toml", &(config + &cure));
        project.commit("includes the folder");
        project.assert_exact_with(&[]);
    }
}

#[test]
fn a_build_folder_outside_the_repository_is_refused_before_anything_is_built() {
    let project = compiled("");
    let (folder, config) = (text(&project.sandbox.path("objects")), project.read("qperf.toml"));
    project.write("qperf.toml", &config.replace("make", &format!("make OBJECTS={folder}")));
    project.commit("objects outside");
    project.check_with(1, &[]).says(&[&folder, "would overwrite yours"]);
    assert!(!project.sandbox.path("objects").exists());

    project.make(&[("OBJECTS", &folder)]);
    let before = project.sandbox.contents("objects");
    project.check_with(1, &[]).says(&["would overwrite yours"]);
    assert!(project.sandbox.contents("objects") == before);

    // A folder outside that is only read is no obstacle.
    project.sandbox.write("sdk/more.h", "#define MORE 7\n");
    let flags = format!("make FLAGS=\"-I {} -include more.h\"", text(&project.sandbox.path("sdk")));
    project.write("qperf.toml", &config.replace("make", &format!("{flags} OBJECTS=../objects")));
    project.commit("objects beside the clone");
    project.assert_exact_with(&[]);
    assert!(project.sandbox.contents("objects") == before);
}

#[test]
fn a_busy_wait_costs_the_instructions_that_fit_into_its_time() {
    // The board's timer runs at 10 MHz, so 200 ticks are 20 microseconds.
    let wait = "_start: rdtime t0\naddi t0, t0, 200\n6: rdtime t1\nbltu t1, t0, 6b\n";
    for (shift, instructions) in [(0, 20_000), (6, 312), (9, 39)] {
        let project = compiled("");
        let icount = format!("qemu-arg = '-icount shift={shift},sleep=off'");
        project.write("qperf.toml", &(project.read("qperf.toml") + &icount));
        project.commit("a clock");
        project.write("k.S", &KERNEL.replace("_start: ", wait));
        project.qperf("check --base HEAD").output().unwrap();
        let results = project.sandbox.json("repo/target/qperf/check/results.json");
        let change = results["cases"][0]["figures"][0]["change"].as_u64().unwrap();
        assert!(change.abs_diff(instructions) <= 8, "{change} under shift={shift}");
    }
}
