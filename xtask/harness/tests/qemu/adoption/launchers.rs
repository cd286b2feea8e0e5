//! Makefiles, scripts and cargo as the ones that start QEMU.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use qperf_ci::{Program, Target, repo_root};
use rustix::process::{Pid, Signal, kill_process};

use super::{QEMU, words};
use crate::markers::work_per_phase;
use crate::support::{Printed, Sandbox, has_ended, text, tools, wait_until};

const MARKED: &str =
    "--out run --timeout 60 --post-timeout 60 --start-marker BEGIN --stop-marker END";

fn marked_guest() -> Sandbox {
    Sandbox::scripted(b"~BEGIN~~END~~~\n")
}

fn launch(sandbox: &Sandbox, status: i32, command: &str) -> Printed {
    sandbox.exits(status, &words(&format!("{MARKED} -- {command}")))
}

#[test]
fn a_makefile_builds_asks_qemu_its_version_boots_and_goes_on() {
    let sandbox = marked_guest();
    fs::rename(sandbox.path("guest.elf"), sandbox.path("source")).unwrap();
    sandbox.write(
        "os dir/Makefile",
        format!(
            "qemu: guest.elf\n\t{QEMU} -serial stdio -name 'a \"b\" c'\n\ttouch after\n\
             guest.elf:\n\techo END BEGIN 'panic: not the guest'\n\
             \tqemu-system-riscv64 --version > version\n\tcp ../source $@\n"
        ),
    );
    let arguments = words(&format!("{MARKED} --elf 'os dir/guest.elf' -- make -C 'os dir' qemu"));
    sandbox.exits(0, &arguments).says(&["END BEGIN"]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
    assert_eq!(sandbox.read("run/console.log"), "BEGINEND\n");
    assert!(sandbox.read("os dir/version").contains("QEMU emulator version"));
    assert!(sandbox.path("os dir/after").exists());
    assert!(
        sandbox.json("run/run.json")["command"].as_array().unwrap().contains(&"a \"b\" c".into())
    );

    launch(&sandbox, 0, "make -C 'os dir' qemu");
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3], "the booted ELF is found without --elf");
}

#[test]
fn the_time_limit_leaves_out_the_build() {
    let sandbox = Sandbox::scripted(b"^");
    sandbox.write_script("run.sh", &format!("sleep 1.5; {QEMU} -serial stdio"));
    let began = Instant::now();
    sandbox.exits(0, &words("--out run --timeout 1 -- ./run.sh"));
    assert_eq!(sandbox.json("run/window.json")["end"]["reason"], "timeout");
    // A slow host only makes this bound easier to meet.
    assert!(began.elapsed().as_secs_f64() >= 1.5 + 1.0, "the guest did not get its whole second");
}

#[test]
fn a_script_gets_the_console_that_it_captures() {
    let sandbox = marked_guest();
    sandbox.write_script("run.sh", &format!("{QEMU} -serial stdio >captured; echo $? >status"));
    launch(&sandbox, 0, "./run.sh");
    assert_eq!([sandbox.read("captured"), sandbox.read("status")], ["BEGINEND\n", "0\n"]);
    sandbox.write_script("run.sh", &format!("{QEMU} -serial stdio >both 2>&1"));
    launch(&sandbox, 0, "./run.sh");
    assert_eq!(sandbox.read("both"), "BEGINEND\n");
    sandbox.write_script("run.sh", &format!("{QEMU} -serial stdio"));
    let printed = launch(&sandbox, 0, "./run.sh");
    assert_eq!((printed.stdout + &printed.stderr).matches("BEGINEND").count(), 1);
}

#[test]
fn a_builds_tool_may_have_addresssanitizer() {
    let sandbox = marked_guest();
    sandbox.write("tool.c", "int main(void) { return 0; }\n");
    sandbox.run("gcc".as_ref(), &["-fsanitize=address", "tool.c", "-o", "tool"]);
    sandbox.write_script(
        "run.sh",
        &format!("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 ./tool && {QEMU}"),
    );
    launch(&sandbox, 0, "./run.sh");
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
}

#[test]
fn a_launcher_that_starts_no_qemu_in_sight_is_reported() {
    let sandbox = marked_guest();
    launch(&sandbox, 1, "true")
        .says(&["`true` ended, and qperf never saw it start QEMU", "after --"]);
    launch(&sandbox, 1, "sh -c 'exit 7'").says(&["failed (exit status: 7)"]);
    launch(&sandbox, 1, "no-such-launcher").says(&["cannot run no-such-launcher"]);
    let again = format!("'{}' --elf guest.elf", env!("CARGO_BIN_EXE_cargo-qperf"));
    launch(&sandbox, 1, &again).says(&["is already profiling"]);

    let qemu = text(&tools().qemu(Target::Riscv64).unwrap());
    // The id is on file before there is a QEMU for qperf to find.
    sandbox.write_script(
        "boot",
        &format!("echo $$ >pid; exec env -i '{qemu}' -M none -display none -nic none"),
    );
    sandbox.write_script("direct", "timeout 600 ./boot &\nsleep 60; kill $!");
    sandbox.write_script("bin/ps", "exit 1");
    let mut qperf = sandbox.command(&words(&format!("{MARKED} -- ./direct")));
    qperf.env("PATH", format!("{}:{}", text(&sandbox.path("bin")), env::var("PATH").unwrap()));
    Printed::expecting(1, qperf.output().unwrap())
        .says(&["where qperf cannot attach", "LD_PRELOAD"]);
    let qemu = sandbox.await_pid("pid");
    wait_until("QEMU's end", || has_ended(qemu));
    assert!(!sandbox.path("run").exists());
}

#[test]
fn a_launcher_may_name_qemu_by_any_path_or_through_a_script() {
    let (sandbox, qemu) = (marked_guest(), text(&tools().qemu(Target::Riscv64).unwrap()));
    let arguments = QEMU.split_once(' ').unwrap().1;
    sandbox.write_script("sdk/qemu-system-riscv64", &format!("exec '{qemu}' -name wrapped \"$@\""));
    sandbox.write("sdk/qemu-kvm", format!("#!/usr/bin/env sh\nexec '{qemu}' \"$@\"\n"));
    sandbox.run("chmod".as_ref(), &["+x", "sdk/qemu-kvm"]);
    for program in [&*qemu, "sdk/qemu-system-riscv64", "./sdk/qemu-kvm"] {
        sandbox.write_script(
            "run.sh",
            &format!("'{program}' --version >version; '{program}' {arguments}"),
        );
        launch(&sandbox, 0, "./run.sh");
        assert_eq!(work_per_phase(&sandbox), [1, 2, 3], "{program}");
        assert!(sandbox.read("version").contains("QEMU emulator version"));
        let command = sandbox.json("run/run.json")["command"].to_string();
        assert!(command.contains(program) && !command.contains("wrapped"), "{command}");
        assert_eq!(command.contains(r#""-accel","tcg""#), program.ends_with("kvm"), "{command}");
    }
}

#[test]
fn a_folder_that_cmake_configures_under_qperf_works_without_it() {
    let (sandbox, cmake) = (marked_guest(), tools().program(Program::Cmake).unwrap());
    let arguments =
        QEMU.split_once(' ').unwrap().1.replace("guest.elf", "${CMAKE_SOURCE_DIR}/guest.elf");
    sandbox.write(
        "CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.20)\nproject(guest NONE)\nfind_program(QEMU qemu-system-riscv64)\n\
             add_custom_target(run timeout 60 ${{QEMU}} {arguments} -serial stdio USES_TERMINAL)\n"
        ),
    );
    sandbox.write_script(
        "run.sh",
        &format!("'{0}' -B build && '{0}' --build build --target run", text(&cmake)),
    );
    launch(&sandbox, 0, "./run.sh");
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
    sandbox.run(&cmake, &["--build", "build", "--target", "run"]).shows(&["BEGINEND"]);
}

#[test]
fn a_launchers_qemu_that_has_no_plugins_can_be_replaced() {
    let sandbox = marked_guest();
    let refusal = r#"[ "$1" = --version ] && echo QEMU emulator version 9.0.0 || echo "-plugin: invalid option""#;
    sandbox.write_script("sdk/qemu-system-riscv64", refusal);
    sandbox.write_script("run.sh", &format!("sdk/{QEMU}"));
    launch(&sandbox, 1, "./run.sh").says(&["built without plugin support", "Ubuntu", "--qemu"]);
    sandbox.exits(0, &words(&format!("{MARKED} --qemu qemu-system-riscv64 -- ./run.sh")));
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
}

#[test]
fn only_the_first_boot_is_profiled() {
    let sandbox = marked_guest();
    sandbox.write_script("twice", &format!("{QEMU}\n{QEMU} -pidfile second"));
    launch(&sandbox, 0, "./twice").says(&["starts QEMU again"]);
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
    assert!(!sandbox.path("second").exists());
}

#[test]
fn neither_qemu_nor_its_launcher_outlives_the_other_or_qperf() {
    for kills_qperf in [true, false] {
        let sandbox = Sandbox::scripted(b"up^");
        sandbox.write_script(
            "run.sh",
            &format!("echo $$ >launcher; {QEMU} -pidfile qemu &\necho $! >stand-in; wait"),
        );
        let mut qperf =
            sandbox.command(&words("--out run --timeout 90 -- ./run.sh")).spawn().unwrap();
        wait_until("the boot", || {
            fs::read(sandbox.path("run/console.log")).is_ok_and(|it| it == b"up")
        });
        let processes = ["launcher", "stand-in", "qemu"].map(|name| sandbox.await_pid(name));
        if kills_qperf {
            qperf.kill().unwrap();
        } else {
            kill_process(processes[1], Signal::TERM).unwrap();
        }
        assert_eq!(qperf.wait().unwrap().success(), !kills_qperf);
        wait_until("their end", || processes.into_iter().all(has_ended));
        let warning = "the run is cut short, as its launcher ended it";
        assert_eq!(sandbox.read("run/run.json").contains(warning), !kills_qperf);
    }
}

#[test]
fn ctrl_c_reaches_the_launcher_during_its_build_and_during_the_run() {
    for (step, sign) in [("echo half >$@; sleep 60", "image"), (QEMU, "run/console.log")] {
        let sandbox = Sandbox::scripted(b"up^");
        sandbox.write("Makefile", format!("all: image\n\ttouch after\nimage:\n\t{step}\n"));
        let mut qperf = sandbox.command(&words("--out run --timeout 90 -- make")).spawn().unwrap();
        sandbox.await_bytes(sign, 1);
        kill_process(Pid::from_child(&qperf), Signal::INT).unwrap();
        assert_eq!(qperf.wait().unwrap().success(), step == QEMU);
        wait_until("make's clean-up", || !sandbox.path("image").exists());
        assert!(!sandbox.path("after").exists());
    }
}

#[test]
fn a_console_that_is_not_on_stdout_is_followed_and_the_users_qmp_socket_stays() {
    let sandbox = marked_guest();
    for console in [
        "-serial file:mine -qmp unix:qmp,server=on,wait=off",
        "-chardev file,id=c,path=mine -serial chardev:c -monitor stdio",
        "-serial unix:serial,server=on,wait=off",
        "-monitor stdio",
    ] {
        sandbox.write("mine", "");
        launch(&sandbox, 0, &format!("{QEMU} {console}"));
        assert_eq!(work_per_phase(&sandbox), [1, 2, 3], "{console}");
        assert_eq!(sandbox.read("run/console.log"), "BEGINEND\n");
        assert_eq!(sandbox.read("mine") == "BEGINEND\n", console.contains("mine"));
    }
    launch(&sandbox, 2, &format!("{QEMU} -serial null")).says(&["cannot log", "-serial stdio"]);
    let typed = format!("--shell-prefix '>' --workload ls -- {QEMU} -serial file:mine");
    sandbox.exits(2, &words(&typed)).says(&["types into", "-serial stdio"]);
}

#[test]
fn a_raw_image_is_named_from_the_elf_beside_it() {
    let sandbox = marked_guest();
    sandbox.objcopy(&["-O", "binary", "guest.elf", "guest.bin"]);
    let loader = "-device loader,file=guest.bin,addr=0x80000000";
    launch(&sandbox, 0, &QEMU.replace("-kernel guest.elf", loader));
    assert_eq!(work_per_phase(&sandbox), [1, 2, 3]);
}

#[test]
fn qperf_works_as_cargos_runner_and_around_it() {
    let sandbox = Sandbox::new();
    let kernel = repo_root().join("examples/own-xtask/kernel");
    for name in ["Cargo.toml", "build.rs", "kernel.ld", "src/main.rs"] {
        sandbox.write(name, fs::read(kernel.join(name)).unwrap());
    }
    sandbox.write("Cargo.toml", sandbox.read("Cargo.toml") + "[workspace]\n");
    let (triple, qperf) = (Target::Riscv64.rust_triple(), env!("CARGO_BIN_EXE_cargo-qperf"));
    let flags = tools().rust_flags(Target::Riscv64).unwrap();
    let run = |runner: &[String], command: &str| {
        sandbox.write(
            ".cargo/config.toml",
            format!("build.target = {triple:?}\n[target.{triple}]\nrunner = {runner:?}\nrustflags = {flags:?}\n"),
        );
        let command = words(command);
        let mut process = Command::new(&command[0]);
        process.args(&command[1..]).current_dir(sandbox.path("")).env("CARGO_TARGET_DIR", "target");
        process.env("GIT_CEILING_DIRECTORIES", env!("CARGO_TARGET_TMPDIR"));
        Printed::expecting(0, process.output().unwrap());
        let workload = sandbox.folded("run/stack.workload.folded");
        assert!(workload.with("kernel::is_prime").total() > workload.total() * 9 / 10);
        fs::remove_dir_all(sandbox.path("run")).unwrap();
    };
    let qemu = QEMU.trim_end_matches(" guest.elf");
    run(&words(&format!("'{qperf}' --elf")), &format!("cargo run --release -- {MARKED}"));
    run(&words(&format!("'{qperf}' {MARKED} -- {qemu}")), "cargo run --release");
    run(&words(qemu), &format!("'{qperf}' {MARKED} -- cargo run --release"));
}
