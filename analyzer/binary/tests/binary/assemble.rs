//! Makes small executables from assembly, with the same tools that build the test guests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use qperf_binary::{Binary, ElfArgument};
use qperf_ci::{Install, Program, Target, Tools};
use tempfile::TempDir;

pub static TOOLS: LazyLock<Tools> = LazyLock::new(|| Tools::new(Install::Forbidden));
static CLANG: LazyLock<PathBuf> = LazyLock::new(|| TOOLS.program(Program::Clang).unwrap());
static LLD: LazyLock<PathBuf> = LazyLock::new(|| TOOLS.rust_lld().unwrap());

/// Where the code starts.
pub const START: u64 = 0x1000_0000;

/// An ELF in a temporary folder.
pub struct Assembled {
    pub binary: Binary,
    _folder: TempDir,
}

pub fn open(path: &Path) -> Binary {
    let argument = ElfArgument { path: path.into(), address: None };
    Binary::open_all(&[argument]).unwrap().remove(0).0
}

/// The entry point is `_start`. Without that symbol it is outside the code.
pub fn assemble(target: Target, source: &str, linker_flags: &[&str]) -> Assembled {
    let (flags, syntax): (&[_], _) = match target {
        Target::Riscv64 => (&["--target=riscv64", "-march=rv64gc", "-mno-relax"], ""),
        Target::Riscv32 => (&["--target=riscv32", "-march=rv32imac", "-mno-relax"], ""),
        Target::Aarch64 => (&["--target=aarch64", "-march=armv8.5-a"], ""),
        Target::X86_64 => (&["--target=x86_64"], ".intel_syntax noprefix"),
        Target::Loongarch64 => (&["--target=loongarch64"], ""),
        Target::CortexM => (&["--target=thumbv7em-none-eabihf"], ".syntax unified"),
        Target::I386 => (&["--target=i386"], ".intel_syntax noprefix"),
        Target::Arm => (&["--target=armv7a-none-eabihf", "-mcpu=cortex-a15"], ".syntax unified"),
    };
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), format!("{syntax}\n{source}\n")).unwrap();
    let execute = |command: &mut Command| {
        let output = command.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    execute(Command::new(&*CLANG).args(flags).args(["-c", "code.s"]));
    let placement = ["--image-base=0x10000".into(), format!("-Ttext={START:#x}")];
    execute(Command::new(&*LLD).args(placement).args(linker_flags).args(["code.o", "-o", "elf"]));
    Assembled { binary: open(&folder.path().join("elf")), _folder: folder }
}
