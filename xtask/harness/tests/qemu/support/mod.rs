//! Runs qperf as a user does, each time in a folder of its own.

mod ci_service;
mod folded;
mod oldest_qemu;
mod printed;
mod processes;
mod server;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Once};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
pub use ci_service::{CiService, FORK, TOKEN};
use flate2::read::GzDecoder;
pub use folded::Folded;
pub use oldest_qemu::{SHORT_SLICES, tested, use_oldest_qemu};
pub use printed::Printed;
pub use processes::{has_ended, interrupt, wait_until};
use qperf_ci::demo::{Edit, build_edited};
use qperf_ci::guests::Build;
use qperf_ci::{Install, Program, Target, Tools, write_executable};
use rustix::process::Pid;
use serde_json::Value;
pub use server::Server;
use signal_hook::consts::SIGINT;
use tempfile::TempDir;

pub const QPERF: &str = env!("CARGO_BIN_EXE_cargo-qperf");

/// `cargo xtask test` installs the tools; a test that lacks one fails.
pub fn tools() -> Tools {
    static TOOLS: LazyLock<Tools> = LazyLock::new(|| Tools::new(Install::Forbidden));
    TOOLS.clone()
}

pub fn demo(target: Target) -> String {
    text(&qperf_ci::demo::build(&tools(), target).unwrap())
}

/// The demo with a twelfth of its documents and a quarter of its heap, for tests that boot it often
/// or slowly. The sources that its debug information names are not kept.
pub fn short_demo(target: Target) -> String {
    edited_short_demo(target, &[])
}

pub fn edited_short_demo(target: Target, edits: &[Edit<'_>]) -> String {
    let shortening = [
        Edit { file: "src/fs/mod.rs", old: "COUNT: usize = 48", new: "COUNT: usize = 4" },
        Edit { file: "src/memory/mod.rs", old: "16 << 20", new: "4 << 20" },
    ];
    text(&build_edited(&tools(), target, &[&shortening, edits].concat()).unwrap())
}

/// A guest that prints `script`, in which some characters are actions: see `console.c`.
pub fn scripted(script: &[u8]) -> Build {
    Build::new(Target::Riscv64, "console.c")
        .flags(&["-g", &format!("-DSCRIPT={}", literal(script))])
}

/// On x86, the default firmware runs for longer than a small guest does.
pub fn quick_boot(target: Target) -> &'static [&'static str] {
    if target.is_x86() { &["--qemu-arg=-bios qboot.rom"] } else { &[] }
}

/// The bytes as a string in C.
pub fn literal(bytes: &[u8]) -> String {
    format!("\"{}\"", String::from_iter(bytes.iter().map(|byte| format!("\\{byte:03o}"))))
}

pub fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

#[track_caller]
pub fn assert_near(measured: f64, expected: f64, tolerance: f64, what: &str) {
    assert!(
        (measured - expected).abs() <= tolerance,
        "{what}: {measured} is not within {tolerance} of {expected}"
    );
}

/// Lets Ctrl-C reach qperf even if the tests run as a background job. Such a job ignores the
/// signal, and children inherit that. With a handler installed here, they get the default action.
fn heed_ctrl_c() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        signal_hook::flag::register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
    });
}

/// `arguments` for a recording, with ample time for what the guest does after its workload. A busy
/// host can take longer for that than the default `--post-timeout` allows.
pub fn unhurried<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    match arguments.contains(&"--post-timeout") {
        true => arguments.into(),
        false => [&["--post-timeout", "60"], arguments].concat(),
    }
}

/// An empty current folder, and an empty cache folder.
pub struct Sandbox(TempDir, TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let folder = || TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self(folder(), folder())
    }

    /// With the guest built as `guest.elf`.
    pub fn with(guest: &Build) -> Self {
        let sandbox = Self::new();
        sandbox.build("guest.elf", guest);
        sandbox
    }

    pub fn scripted(script: &[u8]) -> Self {
        Self::with(&scripted(script))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes an executable shell script.
    pub fn write_script(&self, name: &str, body: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        write_executable(&self.path(name), format!("#!/bin/sh\n{body}\n")).unwrap();
    }

    /// The process id in a file, once its writer has finished the line.
    #[track_caller]
    pub fn await_pid(&self, name: &str) -> Pid {
        wait_until(name, || fs::read(self.path(name)).is_ok_and(|line| line.ends_with(b"\n")));
        Pid::from_raw(self.read(name).trim().parse().unwrap()).unwrap()
    }

    /// Waits until a file has at least this many bytes.
    #[track_caller]
    pub fn await_bytes(&self, name: &str, count: u64) {
        wait_until(name, || self.path(name).metadata().is_ok_and(|file| file.len() >= count));
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into_owned()
    }

    /// Every file under a folder.
    pub fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        for path in fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()) {
            match path.is_dir() {
                true => files.extend(self.contents(&text(&path))),
                false => files.extend([(path.clone(), fs::read(path).unwrap())]),
            }
        }
        files
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// What a page was given, as JSON.
    pub fn page_data(&self, name: &str) -> Value {
        page_data(&self.read(name))
    }

    pub fn folded(&self, name: &str) -> Folded {
        Folded::parse(&self.read(name))
    }

    pub fn build(&self, elf: &str, guest: &Build) {
        guest.to(&tools(), &self.path(elf)).unwrap();
    }

    pub fn objcopy(&self, arguments: &[&str]) {
        let objcopy = tools().rust_lld().unwrap().parent().unwrap().with_file_name("rust-objcopy");
        self.run(&objcopy, arguments);
    }

    /// Runs Rust's `ld.lld` or `lld-link`.
    pub fn link(&self, linker: &str, arguments: &[&str]) {
        self.run(&tools().rust_lld().unwrap().with_file_name(linker), arguments);
    }

    /// Runs one of the programs that come with `llvm-objdump`.
    pub fn llvm(&self, name: &str, arguments: &[&str]) -> Printed {
        let objdump = tools().program(Program::Objdump).unwrap().canonicalize().unwrap();
        self.run(&objdump.with_file_name(name), arguments)
    }

    #[track_caller]
    pub fn run(&self, program: &Path, arguments: &[&str]) -> Printed {
        Printed::expecting(
            0,
            Command::new(program).args(arguments).current_dir(&self.0).output().unwrap(),
        )
    }

    /// qperf, not yet started.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        self.program(QPERF, arguments)
    }

    pub fn program(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Command {
        heed_ctrl_c();
        let mut command = Command::new(program);
        // Git must find neither this checkout nor its user's settings.
        command.env("GIT_CEILING_DIRECTORIES", env!("CARGO_TARGET_TMPDIR"));
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env_remove("GIT_DIR")
            .env_remove("GIT_INDEX_FILE");
        command.args(arguments).current_dir(&self.0).env_remove("GITHUB_STEP_SUMMARY");
        command.envs(oldest_qemu::path().map(|path| ("PATH", path)));
        command.env("XDG_CACHE_HOME", self.1.path());
        // The sandbox is inside this folder, which the gate would take for the project's own.
        command.env_remove("CARGO_TARGET_DIR");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs qperf, which must exit with `status`.
    #[track_caller]
    pub fn exits(&self, status: i32, arguments: &[impl AsRef<OsStr>]) -> Printed {
        Printed::expecting(status, self.command(arguments).output().unwrap())
    }

    /// Records into the folder `run`, which must succeed.
    #[track_caller]
    pub fn record(&self, arguments: &[&str]) -> Printed {
        self.exits(0, &unhurried(&[&["--out", "run"], arguments].concat()))
    }

    /// Records `guest.elf` into the folder `run`.
    #[track_caller]
    pub fn profile(&self, status: i32, arguments: &[&str]) -> Printed {
        self.exits(
            status,
            &unhurried(&[&["--out", "run", "--elf", "guest.elf"], arguments].concat()),
        )
    }

    /// Starts to record `guest.elf` into the folder `run`, and does not wait for the end.
    pub fn start_profile(&self, arguments: &[&str]) -> Child {
        let fixed = ["--out", "run", "--elf", "guest.elf", "--timeout", "120"];
        self.command(&[&fixed, arguments].concat()).spawn().unwrap()
    }

    /// One column of `run/hotspots.csv` in one phase, by function.
    pub fn hotspots(&self, phase: &str, column: &str) -> BTreeMap<String, u64> {
        let rows =
            csv::Reader::from_path(self.path("run/hotspots.csv")).unwrap().into_deserialize();
        let rows =
            rows.map(Result::unwrap).filter(|row: &BTreeMap<String, String>| row["phase"] == phase);
        let cells = rows.map(|row| (row["function"].clone(), row[column].parse().unwrap_or(0)));
        cells.filter(|&(_, value)| value > 0).collect()
    }

    /// Replaces every occurrence in a file by bytes that are no longer, padded with zeros.
    pub fn patch(&self, name: &str, old: &[u8], new: &[u8]) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        let finder = aho_corasick::AhoCorasick::new([old]).unwrap();
        let starts = Vec::from_iter(finder.find_iter(&bytes).map(|found| found.start()));
        assert!(!starts.is_empty() && new.len() <= old.len());
        for start in starts {
            bytes[start..start + old.len()].fill(0);
            bytes[start..start + new.len()].copy_from_slice(new);
        }
        self.write(name, bytes);
    }
}

/// What a page unpacks when it loads.
pub fn page_data(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"type="application/gzip">"#).unwrap();
    let packed = BASE64_STANDARD.decode(rest.split_once('<').unwrap().0.trim()).unwrap();
    serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]))).unwrap()
}
