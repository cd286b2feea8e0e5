//! Builds the known-answer guests in `ci/guests`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{Program, Target, Tools, command, repo_root};

const C_FLAGS: [&str; 7] =
    ["-O2", "-ffreestanding", "-fno-pic", "-fno-stack-protector", "-Wall", "-Wextra", "-Werror"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    /// For RISC-V only.
    Gcc,
    Rustc,
}

/// One source file, to be linked with its board's start-up code.
#[derive(Clone, Debug)]
pub struct Build {
    target: Target,
    source: PathBuf,
    compiler: Compiler,
    flags: Vec<String>,
    board_flags: &'static [&'static str],
    address: u64,
    is_program: bool,
}

struct Board {
    source: &'static str,
    clang_target: &'static str,
    machine_flags: &'static [&'static str],
    code: u64,
    /// Zero if it follows the code.
    data: u64,
}

fn board(target: Target) -> Board {
    let (source, clang_target, machine_flags, code, data): (_, _, &[_], _, _) = match target {
        Target::Riscv64 => (
            "riscv",
            "riscv64",
            &["-march=rv64gc", "-mabi=lp64d", "-mcmodel=medany"],
            0x8000_0000,
            0,
        ),
        Target::Riscv32 => (
            "riscv",
            "riscv32",
            &["-march=rv32imac", "-mabi=ilp32", "-mcmodel=medany"],
            0x8000_0000,
            0,
        ),
        Target::Aarch64 => {
            ("aarch64", "aarch64", &["-mstrict-align", "-mgeneral-regs-only"], 0x4020_0000, 0)
        }
        Target::X86_64 => {
            ("x86_64", "x86_64", &["-mno-red-zone", "-mgeneral-regs-only"], 0x10_0000, 0)
        }
        Target::Loongarch64 => ("loongarch64", "loongarch64", &[], 0x20_0000, 0),
        Target::CortexM => ("cortex-m", "thumbv7m-none-eabi", &[], 0, 0x2000_0000),
    };
    Board { source, clang_target, machine_flags, code, data }
}

fn source_dir() -> PathBuf {
    repo_root().join("ci/guests")
}

fn hooks_dir() -> PathBuf {
    repo_root().join("guest-hooks")
}

impl Build {
    /// With clang, or with rustc if `source` is Rust.
    pub fn new(target: Target, source: &str) -> Self {
        let compiler = if source.ends_with(".rs") { Compiler::Rustc } else { Compiler::Clang };
        Self {
            target,
            source: source_dir().join(source),
            compiler,
            flags: Vec::new(),
            board_flags: &[],
            is_program: false,
            address: board(target).code,
        }
    }

    pub fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    /// More flags for the source's compiler.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// Gives the start-up code a compile unit of its own, ahead of the source's.
    pub fn with_board_debug_info(self) -> Self {
        Self { board_flags: &["-g"], ..self }
    }

    /// Makes it a Linux program that starts at `guest_main`.
    pub fn for_linux(self) -> Self {
        Self { is_program: true, ..self }
    }

    /// Links it somewhere other than where its board starts.
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    pub fn to(&self, tools: &Tools, elf: &Path) -> Result<()> {
        let sh = Shell::new()?;
        let scratch = sh.create_temp_dir()?;
        sh.change_dir(scratch.path());
        let (Self { source, flags, .. }, board) = (self, board(self.target));
        let (clang, machine, include) =
            (tools.program(Program::Clang)?, board.machine_flags, hooks_dir().join("include"));
        let triple = board.clang_target;
        let clang =
            || cmd!(sh, "{clang} --target={triple} {machine...} {C_FLAGS...} -I {include} -c");

        let mut inputs = vec!["board.o", "guest.o"];
        command::run(
            clang()
                .args(self.board_flags)
                .arg(source_dir().join(format!("board/{}.S", board.source)))
                .args(["-o", "board.o"]),
        )?;
        match self.compiler {
            Compiler::Clang => {
                command::run(clang().args(flags).arg(source).args(["-o", "guest.o"]))?
            }
            Compiler::Gcc => {
                let gcc = tools.program(Program::RiscvGcc)?;
                command::run(cmd!(
                    sh,
                    "{gcc} {machine...} {C_FLAGS...} -I {include} {flags...} -c {source} -o guest.o"
                ))?;
            }
            Compiler::Rustc => {
                compile_rust(&sh, tools, self.target, "rustc".as_ref(), source, flags)?;
                inputs.push("hooks.o");
            }
        }
        if source.extension().is_some_and(|extension| extension == "S") {
            command::run(clang().arg(source_dir().join("hooks.c")).args(["-o", "hooks.o"]))?;
            inputs.push("hooks.o");
        }
        let (lld, script) = (tools.rust_lld()?, source_dir().join("guest.ld"));
        if self.is_program {
            return command::run(cmd!(
                sh,
                "{lld} --gc-sections -e guest_main --image-base=0x400000 guest.o -o {elf}"
            ));
        }
        let addresses = [
            format!("--defsym=CODE={:#x}", self.address),
            format!("--defsym=DATA={:#x}", board.data),
        ];
        command::run(cmd!(
            sh,
            "{lld} --gc-sections {addresses...} -T {script} {inputs...} -o {elf}"
        ))
    }
}

/// Makes `guest.o` and `hooks.o`.
fn compile_rust(
    sh: &Shell,
    tools: &Tools,
    target: Target,
    rustc: &Path,
    source: &Path,
    flags: &[String],
) -> Result<()> {
    let (triple, sysroot, hooks) =
        (target.rust_triple(), tools.rust_flags(target)?, hooks_dir().join("src/lib.rs"));
    let rustc = || {
        let sysroot = &sysroot;
        cmd!(
            sh,
            "{rustc} --edition=2024 --crate-type=lib -O -Crelocation-model=static --target={triple} {sysroot...}"
        )
    };
    command::run(
        rustc()
            .args(["--crate-name=qperf_guest_hooks", "--emit=obj=hooks.o,metadata=libhooks.rmeta"])
            .arg(hooks),
    )?;
    command::run(
        rustc()
            .args(["--extern=qperf_guest_hooks=libhooks.rmeta", "--emit=obj=guest.o"])
            .args(flags)
            .arg(source),
    )
}

/// clang-tidy on the C guests and the hooks' header; rustfmt and clippy on the Rust guests.
pub fn lint(tools: &Tools) -> Result<()> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    sh.change_dir(scratch.path());
    let (tidy, include) = (tools.program(Program::ClangTidy)?, hooks_dir().join("include"));
    let macros = ["-DLENGTH=1", "-DSCRIPT=\"\"", "-DREADS=\"\"", "-DHARTS=1", "-DKERNEL=1"];
    for source in sh.read_dir(source_dir())? {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => command::run(cmd!(
                sh,
                "{tidy} --quiet {source} -- --target=riscv64 {C_FLAGS...} {macros...} -I {include}"
            ))?,
            Some("rs") => {
                command::run(cmd!(sh, "rustfmt --edition=2024 --check {source}"))?;
                compile_rust(
                    &sh,
                    tools,
                    Target::Riscv64,
                    "clippy-driver".as_ref(),
                    &source,
                    &["-Dwarnings".into()],
                )?;
            }
            _ => {}
        }
    }
    Ok(())
}
