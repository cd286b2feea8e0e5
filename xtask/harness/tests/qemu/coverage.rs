//! `coverage.lcov`, against gcov, the guests' sources and lcov's own programs.

use std::collections::BTreeMap;
use std::fs;

use qperf_ci::guests::{Build, Compiler};
use qperf_ci::{Program, Target, repo_root};

use crate::files::{applet, load_address};
use crate::support::{Sandbox, text, tools};

const LCOV: &str = "run/coverage.lcov";

/// One source file's counts. Each line has its text, and its count if it has code.
#[derive(Debug, Default, PartialEq)]
struct Covered {
    functions: BTreeMap<String, u64>,
    lines: Vec<(String, Option<u64>)>,
}

impl Covered {
    /// Reads the record of a file in `ci/guests` from a tracefile.
    fn parse(tracefile: &str, source: &str) -> Self {
        let path = source_path(source);
        let (_, record) = tracefile.split_once(&format!("SF:{path}\n")).expect(tracefile);
        let source = fs::read_to_string(path).unwrap();
        let lines = source.lines().map(|line| (line.trim().to_owned(), None)).collect();
        let mut this = Self { lines, ..Self::default() };
        for line in record.lines().take_while(|&line| line != "end_of_record") {
            let (kind, fields) = line.split_once(':').unwrap();
            let number = |field: &str| field.parse::<u64>().unwrap();
            match (kind, &Vec::from_iter(fields.split(','))[..]) {
                // lcov 2 writes `FNA` in the place of `FNDA`.
                ("FNDA", [count, name]) | ("FNA", [_, count, name]) => {
                    assert_eq!(this.functions.insert((*name).into(), number(count)), None);
                }
                ("DA", [line, count]) => {
                    this.lines[number(line) as usize - 1].1 = Some(number(count))
                }
                _ => {}
            }
        }
        this
    }

    /// The count of the one line that has this text.
    #[track_caller]
    fn line(&self, text: &str) -> Option<u64> {
        let found = Vec::from_iter(self.lines.iter().filter(|(line, _)| line.contains(text)));
        assert_eq!(found.len(), 1, "{text}");
        found[0].1
    }

    fn functions(&self) -> Vec<(&str, u64)> {
        self.functions.iter().map(|(name, &count)| (name.as_str(), count)).collect()
    }
}

fn source_path(name: &str) -> String {
    text(&repo_root().join("ci/guests").join(name))
}

fn guest(target: Target, compiler: Compiler, flags: &[&str]) -> Build {
    Build::new(target, "coverage.c").compiler(compiler).flags(&["-g"]).flags(flags)
}

fn count(sandbox: &Sandbox, flags: &[&str], source: &str) -> Covered {
    sandbox.profile(0, &[&["--exact", "--timeout", "60"], flags].concat());
    Covered::parse(&sandbox.read(LCOV), source)
}

/// Runs `lcov` or `genhtml`, which must have no complaint, and gives its summary.
fn run_lcov(sandbox: &Sandbox, name: &str, arguments: &[&str]) -> String {
    let program = tools().program(Program::Lcov).unwrap().with_file_name(name);
    let printed = sandbox.run(&program, arguments);
    // lcov 2 remarks on any tracefile that does not say where its functions end.
    let is_complaint = |line: &str| line.contains("WARNING") && !line.contains("(unsupported)");
    assert!(!printed.stderr.lines().any(is_complaint), "{}", printed.stderr);
    printed.stdout
}

fn genhtml(sandbox: &Sandbox, tracefile: &str) -> String {
    run_lcov(sandbox, "genhtml", &["-o", "html", tracefile])
}

/// The counts of `coverage.c` as a program of the host.
fn by_gcov() -> Covered {
    let (sandbox, gcc) = (Sandbox::new(), tools().program(Program::Gcc).unwrap());
    sandbox.write("main.c", "void guest_main(unsigned long);\nint main(void) { guest_main(0); }\n");
    let (source, hooks) = (source_path("coverage.c"), repo_root().join("guest-hooks/include"));
    sandbox.run(&gcc, &["-O0", "--coverage", "-DLENGTH=6", "-I", &text(&hooks), "-c", &source]);
    sandbox.run(&gcc, &["--coverage", "main.c", "coverage.o", "-o", "program"]);
    sandbox.run(&sandbox.path("program"), &[]);
    sandbox.run(&gcc.with_file_name("gcov"), &["--branch-probabilities", "coverage.o"]);
    let mut covered = Covered::default();
    for line in sandbox.read("coverage.c.gcov").lines() {
        if let ["function", name, "called", calls, ..] = Vec::from_iter(line.split(' '))[..] {
            covered.functions.insert(name.into(), calls.parse().unwrap());
        } else if let [count, number, text] = Vec::from_iter(line.splitn(3, ':').map(str::trim))[..]
            && number != "0"
        {
            let count = count.replace("#####", "0").trim_end_matches('*').parse().ok();
            covered.lines.push((text.into(), count));
        }
    }
    covered
}

#[test]
fn unoptimized_c_has_the_counts_of_gcov() {
    let theirs = by_gcov();
    assert!(theirs.lines.iter().filter(|(_, count)| *count > Some(0)).count() > 40, "{theirs:?}");
    let builds = [
        (Target::Riscv64, Compiler::Gcc),
        (Target::CortexM, Compiler::Gcc),
        (Target::Aarch64, Compiler::Clang),
    ];
    for (target, compiler) in builds {
        let sandbox = Sandbox::with(&guest(target, compiler, &["-O0", "-DLENGTH=6"]));
        let ours = count(&sandbox, &[], "coverage.c");
        assert_eq!(ours.functions, theirs.functions, "{target:?}");
        assert_eq!(ours.lines.len(), theirs.lines.len());
        for ((line, ours), (_, theirs)) in ours.lines.iter().zip(&theirs.lines) {
            // DWARF has no row for a label, and gcov no count for some braces that are a jump or a return.
            let is_label = line.ends_with(':') && ours.is_none();
            let is_brace = ["}", "} else {", "do {"].contains(&line.as_str()) && theirs.is_none();
            assert!(
                ours == theirs || is_label || is_brace,
                "{target:?} {line} {ours:?} {theirs:?}"
            );
        }
    }
}

#[test]
fn optimized_firmware_has_its_inlined_functions_and_not_its_discarded_ones() {
    let builds: [(_, &[_]); 3] = [
        (Compiler::Gcc, &[]),
        (Compiler::Gcc, &["-gsplit-dwarf"]),
        (Compiler::Clang, &["-gdwarf-4"]),
    ];
    for (compiler, flags) in builds {
        let build = guest(Target::CortexM, compiler, &["-DLENGTH=6", "-ffunction-sections"]);
        let sandbox = Sandbox::with(&build.flags(flags));
        let covered = count(&sandbox, &[], "coverage.c");
        let mut functions = covered.functions();
        // Compilers make a loop of this recursion.
        functions.retain(|&(name, _)| name != "factorial");
        let expected = [
            ("after_many_rounds", 0),
            ("choose", 6),
            ("guest_main", 1),
            ("inlined", 7),
            ("inlined_in_vain", 0),
            ("loop", 1),
            ("sign", 6),
        ];
        assert_eq!(functions, expected, "{compiler:?} {flags:?}");
        let lines = ["sink = value + 21", "sink *= 23", "sink = 31", "sink += 42"];
        assert_eq!(lines.map(|it| covered.line(it)), [7, 0, 0, 2].map(Some), "{compiler:?}");
        let of_discarded = covered.lines.iter().take_while(|(it, _)| !it.contains("void inlined("));
        assert!(of_discarded.into_iter().all(|(_, count)| count.is_none()), "{covered:?}");
        assert!(genhtml(&sandbox, LCOV).contains("(6 of 8 functions)"));
    }
}

#[test]
fn lcov_adds_up_runs_that_reach_different_code() {
    let sandbox = Sandbox::new();
    let runs = [("-DLENGTH=6", "few.lcov"), ("-DLENGTH=12", "many.lcov")].map(|(length, name)| {
        sandbox.build("guest.elf", &guest(Target::Riscv64, Compiler::Gcc, &[length]));
        let covered = count(&sandbox, &[], "coverage.c");
        sandbox.write(name, sandbox.bytes(LCOV));
        covered
    });
    run_lcov(&sandbox, "lcov", &["-a", "few.lcov", "-a", "many.lcov", "-o", "all.lcov"]);
    let merged = Covered::parse(&sandbox.read("all.lcov"), "coverage.c");
    let all = [&runs[0], &runs[1], &merged];
    assert_eq!(all.map(|it| it.functions["after_many_rounds"]), [0, 1, 1]);
    assert_eq!(all.map(|it| it.line("sink = 61")), [1, 0, 1].map(Some));
    assert_eq!(all.map(|it| it.functions["choose"]), [6, 12, 18]);
    assert!(genhtml(&sandbox, "all.lcov").contains("(7 of 9 functions)"));
}

#[test]
fn a_rust_guest_has_one_entry_for_a_generic_function_and_none_for_a_closure() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "coverage.rs").flags(&["-g"]));
    let covered = count(&sandbox, &[], "coverage.rs");
    let expected = [
        ("coverage::generic", 10),
        ("coverage::never_called", 0),
        ("coverage::with_closure", 5),
        ("guest_main", 1),
    ];
    assert_eq!(covered.functions(), expected);
    let lines = ["black_box(11)", "black_box(21)", "black_box(22)", "black_box(value)"];
    assert_eq!(lines.map(|it| covered.line(it)), [0, 0, 5, 10].map(Some));
    assert!(genhtml(&sandbox, LCOV).contains("(3 of 4 functions)"));
}

#[test]
fn filters_change_nothing_and_a_run_without_whole_counts_or_lines_has_no_file() {
    let sandbox = Sandbox::with(&guest(Target::Riscv64, Compiler::Clang, &["-DLENGTH=6"]));
    let plain = count(&sandbox, &[], "coverage.c");
    assert_eq!(plain.functions["choose"], 6);
    let phases = ["--start-at", "loop", "--ignore", "choose"];
    assert_eq!(count(&sandbox, &phases, "coverage.c"), plain);
    assert_eq!(count(&sandbox, &["--callchain", "leaf"], "coverage.c"), plain);

    let recording = sandbox.bytes("run/qperf.bin");
    sandbox.write("run/qperf.bin", &recording[..recording.len() - 1]);
    sandbox.exits(0, &["report", "run"]).says(&["the exact counts are not used"]);
    assert!(!sandbox.path(LCOV).exists());
    sandbox.profile(0, &["--timeout", "60"]);
    assert!(!sandbox.path(LCOV).exists());
    sandbox.objcopy(&["--strip-debug", "guest.elf"]);
    sandbox.profile(0, &["--exact", "--timeout", "60"]);
    assert!(sandbox.path("run/callgrind.out").exists() && !sandbox.path(LCOV).exists());
}

#[test]
fn code_that_two_programs_share_counts_once() {
    let (sandbox, target) = (Sandbox::new(), Target::Riscv64);
    fs::create_dir(sandbox.path("bin")).unwrap();
    let images = [("bin/true", "succeed"), ("bin/false", "fail")].map(|(elf, own)| {
        sandbox.build("applet.o", &applet(target, own, 10).flags(&["-g"]));
        sandbox.load("applet.o", elf, "applet_main", load_address(target), &[])
    });
    sandbox.loader(target, &images[..1], &[]);
    let covered = count(&sandbox, &["--symbols", "bin"], "applet.c");
    assert_eq!(covered.functions["library_hash"], 1000);
    assert_eq!(covered.line("call();"), Some(100));
    // The two have the same bytes, so nothing shows which of these ran.
    assert_eq!(["succeed", "fail"].map(|name| covered.functions.get(name)), [None; 2]);
}
