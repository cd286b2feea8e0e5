//! Secrets stay out of every file and message, and text stays text in a CI job's log.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use flate2::read::GzDecoder;
use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Printed, Sandbox, page_data, scripted};

/// Every made-up secret has this in it. It is too short to look generated.
const SECRET: &str = "zqxj";
const QEMU: &str = "qemu-system-riscv64 -M virt -m 64M -bios none -nic none -display none \
                    -serial stdio -kernel guest.elf";

fn qperf(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(&shlex::split(line).unwrap());
    command.env("GITHUB_STEP_SUMMARY", sandbox.path("out/step-summary.md"));
    command.env("FROM_VAULT", "zqxjenv").env("DEPLOY_TOKEN", "zqxjnamed");
    command
}

/// Runs qperf, and searches what it printed and every file that it has written so far.
#[track_caller]
fn exits_and_leaks_nothing(sandbox: &Sandbox, status: i32, line: &str) -> Printed {
    std::fs::create_dir_all(sandbox.path("out")).unwrap();
    let printed = Printed::expecting(status, qperf(sandbox, line).output().unwrap());
    let all = [&*printed.stdout, &printed.stderr].concat();
    assert!(!all.contains(SECRET), "{all}");
    let folders = ["run", "out", "target", "qperf-baselines"];
    let folders = folders.into_iter().filter(|folder| sandbox.path(folder).exists());
    for (path, mut bytes) in folders.flat_map(|folder| sandbox.contents(folder)) {
        match path.extension().and_then(|it| it.to_str()) {
            // A guest that prints a secret from its script has that in its ELF.
            Some("elf") => continue,
            Some("html") => {
                bytes.extend(page_data(str::from_utf8(&bytes).unwrap()).to_string().bytes())
            }
            Some("gz") => drop(GzDecoder::new(&bytes.clone()[..]).read_to_end(&mut bytes).unwrap()),
            _ => {}
        }
        // Base64 has any four letters by chance.
        let text = String::from_utf8_lossy(&bytes);
        let mut words = text.split([' ', '\n', '"']).filter(|word| word.len() < 200);
        assert_eq!(words.find(|word| word.contains(SECRET)), None, "{}", path.display());
    }
    printed
}

fn toml_list(line: &str) -> toml::Value {
    shlex::split(line).unwrap().into()
}

fn shell(macros: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(Target::Riscv64, "shell.c").flags(&[&["-g"], macros].concat()))
}

#[test]
fn secrets_in_qemus_command_are_in_no_file_and_the_console_stays_readable() {
    let sandbox = Sandbox::scripted(
        b"Command line: console=ttyS0 a=zqxja b=zqxjenv wifi.psk=zqxjpsk rounds=1000 zqxjb\n\
          got zqxjenv, zqxjpsk, zqxj,cfg, zqxj\x1b[mnamed and zqxj12345\n\
          ~BEGIN~~QPERF_METRIC rounds=1000\nEND~",
    );
    let command = format!(
        r#"{QEMU} -name zqxjnamed -object secret,id=a,data=zqxjobject
        --object '{{"qom-type":"secret","id":"b","data":"zqxjjson"}}'
        -fw_cfg name=opt/a,string=zqxj,,cfg -smbios type=11,value=zqxjsmbios
        -semihosting-config enable=on,arg=zqxj12345 -smbios type=1,serial=https://me:zqxjurl@host
        -append 'console=ttyS0 a=zqxja b=zqxjenv wifi.psk=zqxjpsk rounds=1000 zqxjb'"#
    );
    let keys = "deterministic = true\nstart-marker = 'BEGIN'\nstop-marker = 'END'\n[case.a]";
    sandbox.write("qperf.toml", format!("command = {}\n{keys}", toml_list(&command)));
    for program in
        ["git init -q", "git -c user.name=a -c user.email=a@a commit -q --allow-empty -m a"]
    {
        let words = Vec::from_iter(program.split(' '));
        assert!(sandbox.program(words[0], &words[1..]).status().unwrap().success());
    }
    for line in
        ["--out run --exact", "check --save-baseline", "check", "diff run check/a --out out/diff"]
    {
        exits_and_leaks_nothing(&sandbox, 0, line);
    }

    assert_eq!(
        sandbox.read("run/console.log"),
        "Command line: console=ttyS0 a=***** b=******* wifi.psk=******* rounds=**** *****\n\
         got *******, *******, ********, ****\x1b[m***** and *********\n\
         BEGINQPERF_METRIC rounds=1000\nEND"
    );
    let report = sandbox.json("run/report.json");
    assert_eq!(report["metrics"]["rounds"], 1000);
    let stored: Vec<String> = serde_json::from_value(report["command"].clone()).unwrap();
    for part in ["-M virt -m 64M", "id=a,data=***", "-append console=ttyS0 a=***", "-icount shift="]
    {
        assert!(stored.join(" ").contains(part), "{part} is not in {stored:?}");
    }
}

#[test]
fn a_qemu_or_a_launcher_that_fails_quotes_no_secret() {
    let sandbox = Sandbox::scripted(b"~");
    for (command, cause) in [
        (format!("{QEMU} -object secret,id=a,data=zqxja,zqxjrest"), "Invalid parameter"),
        (format!("{QEMU} -fw_cfg name=opt/a,string=zqxja,file=missing"), "exactly one of file"),
        (format!("{QEMU} -drive if=none,file=nosuch://me:zqxja@host/a"), "Unknown protocol"),
        (format!("{QEMU} -append a=zqxja -nosuch"), "invalid option"),
        ("false qemu TOKEN=zqxja A=zqxjb zqxjenv".into(), "false qemu TOKEN=*** A=*** ***"),
    ] {
        exits_and_leaks_nothing(&sandbox, 1, &format!("--elf guest.elf -- {command}"))
            .says(&[cause]);
        let config = format!("elf = 'guest.elf'\ncommand = {}\n[case.a]", toml_list(&command));
        sandbox.write("qperf.toml", config);
        exits_and_leaks_nothing(&sandbox, 1, "check --save-baseline").says(&[cause]);
    }
}

#[test]
fn a_secret_that_a_launcher_is_given_is_masked_where_it_ends_up() {
    let sandbox = Sandbox::scripted(b"got zqxjmake and zqxjb\n~");
    sandbox.write("Makefile", format!("qemu:\n\t@{QEMU} -name $(TOKEN) -append a=$(A)\n"));
    exits_and_leaks_nothing(&sandbox, 0, "--out run -- make qemu TOKEN=zqxjmake A=zqxjb");
    assert_eq!(sandbox.read("run/console.log"), "got ******** and *****\n");
}

#[test]
fn typed_passwords_are_masked_and_no_phase_boundary_moves() {
    // The first answer is a part of the prompt, and the second is echoed.
    let typed = "--elf guest.elf --deterministic --exact --shell-prefix me@sh>' ' --post-timeout 0 \
                 --answer 'choice? =2\\c' --answer 'login: =root zqxja' --answer 'Password: =s3=cret' \
                 --answer 'never: =me@sh' --setup 'bench zqxjb' --workload 'bench 1 2'";
    for macros in [&["-DLOGIN"][..], &["-DLOGIN", "-DREDRAWS"]] {
        let sandbox = shell(macros);
        for line in [&format!("--out run {typed}"), "report run"] {
            exits_and_leaks_nothing(&sandbox, 0, line);
            // `work` runs twice in boot, and once for each word of a command.
            let calls = |phase| sandbox.hotspots(phase, "entries")["work"];
            assert_eq!([calls("boot"), calls("workload")], [4, 3]);
        }
        let console = sandbox.read("run/console.log");
        assert!(console.contains("login: **** *****\r\n") && !console.contains(" z"), "{console}");
        assert!(
            console.contains("bench *****\r\n") && console.contains("bench 1 2\r\n"),
            "{console}"
        );
    }
}

#[test]
fn a_setup_command_is_masked_when_it_is_wrapped_repeated_or_fails() {
    // This shell breaks a line after 16 characters.
    let sandbox = Sandbox::scripted(b"$");
    let typed = "--elf guest.elf --out run --shell-prefix 'sh> '";
    let wrapped = "--setup 'echo abcdefghi zqxjab'";
    exits_and_leaks_nothing(&sandbox, 0, &format!("{typed} {wrapped} --workload 'work; off'"));
    assert!(sandbox.read("run/console.log").contains("\r\n********* ******\r\n"));
    exits_and_leaks_nothing(&sandbox, 4, &format!("{typed} --setup 'off zqxja' --workload work"))
        .says(&["\"off *****\""]);
    let long = format!("--setup 'off {} -f' --workload work", SECRET.repeat(55));
    exits_and_leaks_nothing(&sandbox, 4, &format!("{typed} {long}")).says(&["after \"… "]);
}

#[test]
fn a_changed_setup_is_noticed_though_no_baseline_holds_it() {
    let sandbox = shell(&[]);
    let check = |password: &str, status, flags: &str| {
        let keys =
            "elf = 'guest.elf'\nshell-prefix = 'sh> '\nshell-init-cmd = 'bench'\npost-timeout = 0";
        sandbox.write("qperf.toml", format!("{keys}\nsetup = ['bench {password}']\n[case.a]"));
        exits_and_leaks_nothing(&sandbox, status, &format!("check {flags}"))
    };
    check("zqxja", 0, "--save-baseline");
    check("zqxja", 0, "");
    check("zqxjb", 1, "").says(&["setup", "bench *** [digest "]);
}

#[test]
fn a_run_that_is_taken_from_a_live_guest_is_masked() {
    let sandbox = Sandbox::scripted(b"got zqxjnamed\n^");
    let runtime = tempfile::tempdir().unwrap();
    let live = |line| {
        let mut command = qperf(&sandbox, line);
        command.env("XDG_RUNTIME_DIR", runtime.path());
        command
    };
    let guest = live("--elf guest.elf --out run --paused --timeout 120").spawn().unwrap();
    sandbox.await_bytes(&format!("target/qperf/live-{}/console.log", guest.id()), 14);
    for line in ["start", "stop"] {
        Printed::expecting(0, live(line).output().unwrap());
    }
    crate::support::interrupt(guest);
    assert_eq!(sandbox.read("run/console.log"), "got *********\n");
    exits_and_leaks_nothing(&sandbox, 0, "report run");
}

/// Fails if GitHub's runner, Azure's agent or GitLab would act on a line.
#[track_caller]
fn assert_no_command(printed: &Printed) {
    for line in [&printed.stdout, &printed.stderr].into_iter().flat_map(|it| it.split(['\r', '\n']))
    {
        let has_marker = ["##[", "##vso[", "section_start:1"].iter().any(|it| line.contains(it));
        assert!(!has_marker && !line.trim_start().starts_with("::"), "{line}");
    }
}

#[test]
fn a_console_line_a_symbol_and_a_file_name_stay_text_in_a_ci_log() {
    let console = "::error::a\n  ::stop-commands::b\nc ##[error]d ##vso[task.complete]\n\
                   section_start:1:e\r\x1b[0K\ncore::fmt\n";
    let sandbox = Sandbox::with(&scripted(format!("{console}~").as_bytes()));
    sandbox.objcopy(&["--strip-debug", "--redefine-sym=work=##[error]work", "guest.elf"]);

    let printed = sandbox.profile(4, &["--start-marker", "never"]);
    assert_no_command(&printed);
    printed
        .shows(&[":\\:error::a\n", "\ncore::fmt\n"])
        .says(&["last console lines", "##\\[error]d"]);
    assert_eq!(sandbox.read("run/console.log"), console);
    assert_no_command(sandbox.profile(0, &[]).shows(&["##\\[error]work"]));
    assert_no_command(&sandbox.exits(1, &["--elf", "a\n::error::b##[error]"]));

    let mut raw = sandbox.command(&["report", "run", "--format", "raw"]);
    raw.stdout(File::create(sandbox.path("raw")).unwrap());
    Printed::expecting(0, raw.output().unwrap());
    assert!(sandbox.read("raw").contains("##[error]work"));

    sandbox.write_script("piped", &format!("{QEMU} | cat"));
    let printed = sandbox.exits(0, &["--quiet", "--", "./piped"]);
    assert_no_command(&printed);
    printed.says(&[":\\:error::a\n"]);
    sandbox.write_script("captured", &format!("{QEMU} >log"));
    sandbox.exits(0, &["--", "./captured"]);
    assert_eq!(sandbox.read("log"), console);
}
