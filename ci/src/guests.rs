//! Builds the known-answer guests in `ci/guests`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::base::checkout::repo_root;
use crate::base::command;
use crate::base::content_key::ContentKey;
use crate::base::target::Target;
use crate::install::packages::Program;
use crate::tools::Tools;

const FIRMWARE_EXAMPLE: &str = "examples/firmware-suite";
const CACHED_ELF: &str = "guest.elf";
/// What `-gsplit-dwarf` leaves, which is put beside the guest.
const SPLIT_DWARF: &str = "guest.dwo";
const C_FLAGS: [&str; 7] =
    ["-O2", "-ffreestanding", "-fno-pic", "-fno-stack-protector", "-Wall", "-Wextra", "-Werror"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compiler {
    Clang,
    /// GCC is installed for RISC-V and 32-bit Arm only.
    Gcc,
    Rustc,
}

/// One source file, to be linked with its board's start-up code.
#[derive(Clone, Debug, Hash)]
pub struct Build {
    target: Target,
    source: PathBuf,
    compiler: Compiler,
    flags: Vec<String>,
    board_flags: &'static [&'static str],
    address: u64,
    form: Form,
    has_libgcc: bool,
    script: &'static str,
    entry: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Kernel,
    LinuxProgram,
    Object,
}

struct Board {
    source: &'static str,
    clang_target: &'static str,
    machine_flags: &'static [&'static str],
    /// The address at which the board starts to run.
    code: u64,
    /// The address of the data, or zero if the data follows the code.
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
        Target::CortexM => ("cortex-m", "thumbv7m-none-eabi", &["-mcpu=cortex-m3"], 0, 0x2000_0000),
        Target::I386 => ("i386", "i386", &["-march=i686", "-mgeneral-regs-only"], 0x10_0000, 0),
        Target::Arm => (
            "arm",
            "armv7a-none-eabi",
            &["-mcpu=cortex-a15", "-mfloat-abi=soft", "-mno-unaligned-access"],
            0x4020_0000,
            0,
        ),
    };
    Board { source, clang_target, machine_flags, code, data }
}

/// GCC for the target. Its `libgcc` has the helpers that any compiler's code for size may call.
fn gcc(target: Target) -> Option<Program> {
    match target {
        Target::Riscv64 | Target::Riscv32 => Some(Program::RiscvGcc),
        Target::CortexM | Target::Arm => Some(Program::ArmGcc),
        _ => None,
    }
}

fn source_dir() -> PathBuf {
    repo_root().join("ci/guests")
}

fn hooks_dir() -> PathBuf {
    repo_root().join("guest-hooks")
}

/// A key that covers every guest's source and the `program` that reads it.
fn key_of_sources(tools: &Tools, program: Program) -> Result<ContentKey> {
    tools
        .content_key(include_str!("guests.rs"))?
        .sources(&source_dir())?
        .program(&tools.program(program)?)
}

impl Build {
    /// A build of the file `source` in `ci/guests`, with rustc if that is Rust and else with clang.
    pub fn new(target: Target, source: &str) -> Self {
        let compiler = if source.ends_with(".rs") { Compiler::Rustc } else { Compiler::Clang };
        Self {
            target,
            source: source_dir().join(source),
            compiler,
            flags: Vec::new(),
            board_flags: &[],
            form: Form::Kernel,
            has_libgcc: false,
            script: "guest.ld",
            entry: None,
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

    /// Links GCC's library, whichever the compiler is.
    pub fn with_libgcc(self) -> Self {
        Self { has_libgcc: true, ..self }
    }

    /// Makes the guest a Linux program that starts at `guest_main`.
    pub fn for_linux(self) -> Self {
        Self { form: Form::LinuxProgram, ..self }
    }

    /// Leaves the guest as the compiler's object file.
    pub fn unlinked(self) -> Self {
        Self { form: Form::Object, ..self }
    }

    /// Links the guest somewhere other than where its board starts.
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    /// Links the guest by another script in `ci/guests`.
    pub fn script(self, script: &'static str) -> Self {
        Self { script, ..self }
    }

    /// Makes this function the ELF's entry point, in place of the board's.
    pub fn entry(self, function: &'static str) -> Self {
        Self { entry: Some(function), ..self }
    }

    /// Writes the guest to `elf`. It is compiled only if the cache has no build of these sources
    /// with these flags and compilers.
    pub fn to(&self, tools: &Tools, elf: &Path) -> Result<()> {
        let mut key = key_of_sources(tools, Program::Clang)?.sources(&self.source)?.value(self);
        if let Some(gcc) = self.gcc(tools)? {
            key = key.program(&gcc)?;
        }
        let entry = tools.cache.entry(&format!("guests/{key}"), |out, scratch| {
            self.compile(tools, &out.join(CACHED_ELF), scratch)
        })?;
        if entry.join(SPLIT_DWARF).exists() {
            fs::copy(entry.join(SPLIT_DWARF), elf.with_file_name(SPLIT_DWARF))?;
        }
        let copied = fs::copy(entry.join(CACHED_ELF), elf);
        copied.map(drop).with_context(|| format!("cannot write {}", elf.display()))
    }

    /// The path of GCC's library, or `None` if the build does not link it.
    fn gcc(&self, tools: &Tools) -> Result<Option<PathBuf>> {
        let is_needed = self.compiler == Compiler::Gcc || self.has_libgcc;
        let find =
            || tools.program(gcc(self.target).context("no GCC is installed for this target")?);
        is_needed.then(find).transpose()
    }

    fn compile(&self, tools: &Tools, elf: &Path, scratch: &Path) -> Result<()> {
        let sh = Shell::new()?;
        sh.change_dir(scratch);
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
                let gcc = self.gcc(tools)?.unwrap_or_default();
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
        // GCC has a library for each processor.
        let variant = flags.iter().filter(|flag| flag.starts_with("-mcpu"));
        let ask = |gcc| {
            command::read(cmd!(sh, "{gcc} {machine...} {variant...} -print-libgcc-file-name"))
        };
        let libgcc = self.gcc(tools)?.map(ask).transpose()?;
        let (lld, script) = (tools.rust_lld()?, source_dir().join(self.script));
        if sh.path_exists(SPLIT_DWARF) {
            sh.copy_file(SPLIT_DWARF, elf.with_file_name(SPLIT_DWARF))?;
        }
        if self.form == Form::Object {
            return Ok(sh.copy_file("guest.o", elf)?);
        }
        if self.form == Form::LinuxProgram {
            return command::run(cmd!(
                sh,
                "{lld} --gc-sections -e guest_main --image-base=0x400000 guest.o -o {elf}"
            ));
        }
        let addresses = [
            format!("--defsym=CODE={:#x}", self.address),
            format!("--defsym=DATA={:#x}", board.data),
        ];
        let entry = self.entry.map(|function| format!("--entry={function}"));
        command::run(cmd!(
            sh,
            "{lld} --gc-sections {entry...} {addresses...} -T {script} {inputs...} {libgcc...} -o {elf}"
        ))
    }
}

/// Compiles a Rust guest to `guest.o`, and the hooks to `hooks.o`, in the current folder.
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
    // In a build by cargo, the hooks' build script supplies this setting.
    let thumb = (target == Target::CortexM).then_some("--cfg=thumb");
    let rustc = || {
        let sysroot = &sysroot;
        cmd!(
            sh,
            "{rustc} --edition=2024 --crate-type=lib -O -Crelocation-model=static --target={triple} {sysroot...} {thumb...} -Cpanic=abort"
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

/// Runs clang-tidy on the C guests, the hooks' header and the firmware example, and rustfmt and clippy on the Rust
/// guests, unless these very sources have passed before.
pub fn lint(tools: &Tools) -> Result<()> {
    let key =
        key_of_sources(tools, Program::ClangTidy)?.sources(&repo_root().join(FIRMWARE_EXAMPLE))?;
    tools.cache.check_once(&format!("guests-{key}"), || run_linters(tools))
}

fn run_linters(tools: &Tools) -> Result<()> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    sh.change_dir(scratch.path());
    let (tidy, include) = (tools.program(Program::ClangTidy)?, hooks_dir().join("include"));
    let macros =
        ["-DLENGTH=1", "-DSCRIPT=\"\"", "-DREADS=\"\"", "-DHARTS=1", "-DKERNEL=1", "-DAS_WORKER"];
    let (example, settings) =
        (repo_root().join(FIRMWARE_EXAMPLE), source_dir().join(".clang-tidy"));
    let sources = ["board.c", "suite.c"].map(|name| example.join(name));
    command::run(cmd!(
        sh,
        "{tidy} --quiet --config-file={settings} {sources...} -- --target=thumbv7m-none-eabi {C_FLAGS...}"
    ))?;
    for source in sh.read_dir(source_dir())? {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => {
                let is_for_x86 = ["caller.c", "roundabout.c", "system_call.c"]
                    .iter()
                    .any(|it| source.ends_with(it));
                let target = if is_for_x86 { "x86_64" } else { "riscv64" };
                command::run(cmd!(
                    sh,
                    "{tidy} --quiet {source} -- --target={target} {C_FLAGS...} {macros...} -I {include}"
                ))?
            }
            Some("cc") => command::run(cmd!(
                sh,
                "{tidy} --quiet {source} -- --target=riscv64 -std=c++20 -DSERIAL=\"1\" {C_FLAGS...} -I {include}"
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
