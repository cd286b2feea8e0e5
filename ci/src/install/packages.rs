//! The programs that qperf's examples and tests run, and the packages that hold them.

use std::path::{Path, PathBuf};

use super::conda;
use super::platform::Platform;
use crate::base::command;
use crate::base::target::Target;
use crate::base::version::Version;

pub(crate) const OLDEST_QEMU: Version = Version::new(7, 2);
/// The tests use boards and processor features that older releases lack.
pub(crate) const OLDEST_QEMU_FOR_TESTS: Version = Version::new(9, 2);
/// The first LLVM with a LoongArch back end.
const OLDEST_LLVM: Version = Version::new(16, 0);
/// Homebrew keeps its LLVM off `PATH`.
const HOMEBREW_LLVM: [&str; 2] = ["/opt/homebrew/opt/llvm/bin", "/usr/local/opt/llvm/bin"];
/// Debian puts mke2fs on root's `PATH` alone, and Homebrew on nobody's.
const MKE2FS_OFF_PATH: [&str; 3] = [
    "/sbin/mke2fs",
    "/opt/homebrew/opt/e2fsprogs/sbin/mke2fs",
    "/usr/local/opt/e2fsprogs/sbin/mke2fs",
];

/// A program from the system's package manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// clang 16 or newer.
    Clang,
    /// `ld.lld` 16 or newer. Version 16 cannot link LoongArch: see [`crate::Tools::rust_lld`].
    Lld,
    /// clang-tidy 16 or newer.
    ClangTidy,
    /// llvm-objdump 16 or newer.
    Objdump,
    /// GCC for bare-metal RISC-V.
    RiscvGcc,
    /// GCC for bare-metal 32-bit Arm.
    ArmGcc,
    /// CMake, which calls QEMU by its full path.
    Cmake,
    /// jq, which the CI jobs use.
    Jq,
    /// curl, which the CI jobs use.
    Curl,
    /// Git LFS, which the CI jobs use.
    GitLfs,
    /// A GDB that knows every architecture.
    Gdb,
    /// ShellCheck.
    Shellcheck,
    /// The linter for GitHub workflows. Few systems package it, so it comes from conda-forge.
    Actionlint,
    /// Chromium, or Chrome.
    Chromium,
    /// Node.js.
    Node,
    /// Node's package manager.
    Npm,
    /// Go, for `go tool pprof`.
    Go,
    /// mke2fs, which makes the Linux example's disk.
    Mke2fs,
    /// xz, which unpacks Linux's modules.
    Xz,
    /// Valgrind, whose cachegrind the cache model is compared with.
    Valgrind,
    /// GCC for the host. The `gcov` beside it is what coverage is compared with.
    Gcc,
    /// lcov, with `genhtml` beside it.
    Lcov,
}

/// Package names for each [`Platform`], in the order of [`Platform::ALL`].
type Packages = [&'static str; Platform::ALL.len()];

impl Program {
    /// Every program.
    pub const ALL: [Program; 22] = [
        Program::Clang,
        Program::Lld,
        Program::ClangTidy,
        Program::Objdump,
        Program::RiscvGcc,
        Program::ArmGcc,
        Program::Cmake,
        Program::Jq,
        Program::Curl,
        Program::GitLfs,
        Program::Gdb,
        Program::Shellcheck,
        Program::Actionlint,
        Program::Chromium,
        Program::Node,
        Program::Npm,
        Program::Go,
        Program::Mke2fs,
        Program::Xz,
        Program::Valgrind,
        Program::Gcc,
        Program::Lcov,
    ];

    /// The program's system packages, or `None` if it comes from conda-forge.
    #[rustfmt::skip]
    fn packages(self) -> Option<Packages> {
        const GCC: &str = "gcc-riscv64-unknown-elf";
        const ARM: &str = "gcc-arm-none-eabi";
        Some(match self {
            //                      Debian 12        Debian 13        Ubuntu           Fedora                   Arch               Homebrew
            Program::Clang      => ["clang-16",      "clang",         "clang",         "clang",                 "clang",           "llvm"],
            Program::Lld        => ["lld-16",        "lld",           "lld",           "lld",                   "lld",             "lld"],
            Program::ClangTidy  => ["clang-tidy-16", "clang-tidy",    "clang-tidy",    "clang-tools-extra",     "clang",           "llvm"],
            Program::Objdump    => ["llvm-16",       "llvm",          "llvm",          "llvm",                  "llvm",            "llvm"],
            Program::RiscvGcc   => [GCC,             GCC,             GCC,             "gcc-riscv64-linux-gnu", "riscv64-elf-gcc", "riscv64-elf-gcc"],
            Program::ArmGcc     => [ARM,             ARM,             ARM,             "arm-none-eabi-gcc-cs",  "arm-none-eabi-gcc", "arm-none-eabi-gcc"],
            Program::Gdb        => ["gdb-multiarch", "gdb-multiarch", "gdb-multiarch", "gdb",                   "gdb",             "gdb"],
            Program::Shellcheck => ["shellcheck",    "shellcheck",    "shellcheck",    "ShellCheck",            "shellcheck",      "shellcheck"],
            Program::Chromium   => ["chromium",      "chromium",      "chromium-browser", "chromium",           "chromium",        "chromium"],
            Program::Node       => ["nodejs",        "nodejs",        "nodejs",        "nodejs",                "nodejs",          "node"],
            Program::Npm        => ["npm",           "npm",           "npm",           "npm",                   "npm",             "node"],
            Program::Go         => ["golang-go",     "golang-go",     "golang-go",     "golang",                "go",              "go"],
            Program::Mke2fs     => ["e2fsprogs",     "e2fsprogs",     "e2fsprogs",     "e2fsprogs",             "e2fsprogs",       "e2fsprogs"],
            Program::Xz         => ["xz-utils",      "xz-utils",      "xz-utils",      "xz",                    "xz",              "xz"],
            Program::Valgrind   => ["valgrind",      "valgrind",      "valgrind",      "valgrind",              "valgrind",        "valgrind"],
            Program::Gcc        => ["gcc"; _],
            Program::Lcov       => ["lcov"; _],
            Program::Cmake      => ["cmake"; _],
            Program::Jq         => ["jq"; _],
            Program::Curl       => ["curl"; _],
            Program::GitLfs     => ["git-lfs"; _],
            Program::Actionlint => return None,
        })
    }

    fn executables(self) -> &'static [&'static str] {
        match self {
            Program::Clang => &["clang"],
            Program::Lld => &["ld.lld"],
            Program::ClangTidy => &["clang-tidy"],
            Program::Objdump => &["llvm-objdump"],
            Program::RiscvGcc => {
                &["riscv64-unknown-elf-gcc", "riscv64-elf-gcc", "riscv64-linux-gnu-gcc"]
            }
            Program::ArmGcc => &["arm-none-eabi-gcc"],
            // Debian's plain `gdb` knows only the host; everyone else's knows all.
            Program::Gdb if Platform::detect().is_some_and(Platform::uses_apt) => {
                &["gdb-multiarch"]
            }
            Program::Gdb => &["gdb-multiarch", "gdb"],
            Program::Cmake => &["cmake"],
            Program::Jq => &["jq"],
            Program::Curl => &["curl"],
            Program::GitLfs => &["git-lfs"],
            Program::Shellcheck => &["shellcheck"],
            Program::Actionlint => &["actionlint"],
            Program::Chromium => &["chromium", "chromium-browser", "google-chrome"],
            Program::Node => &["node"],
            Program::Npm => &["npm"],
            Program::Go => &["go"],
            Program::Mke2fs => &["mke2fs"],
            Program::Xz => &["xz"],
            Program::Valgrind => &["valgrind"],
            Program::Gcc => &["gcc"],
            Program::Lcov => &["lcov"],
        }
    }

    fn is_llvm(self) -> bool {
        matches!(self, Program::Clang | Program::Lld | Program::ClangTidy | Program::Objdump)
    }
}

#[rustfmt::skip]
fn qemu_packages(target: Target) -> Packages {
    let (debian, fedora, arch) = match target {
        Target::Riscv64 |
        Target::Riscv32     => ("qemu-system-riscv", "qemu-system-riscv",       "qemu-system-riscv"),
        Target::Aarch64     => ("qemu-system-arm",   "qemu-system-aarch64",     "qemu-system-aarch64"),
        Target::I386 |
        Target::X86_64      => ("qemu-system-x86",   "qemu-system-x86",         "qemu-system-x86"),
        Target::Loongarch64 => ("qemu-system-misc",  "qemu-system-loongarch64", "qemu-system-loongarch64"),
        Target::Arm |
        Target::CortexM     => ("qemu-system-arm",   "qemu-system-arm",         "qemu-system-arm"),
    };
    // Ubuntu 24.04 has RISC-V in another package than later releases, but each provides this name.
    let ubuntu = if debian == "qemu-system-riscv" { "qemu-system-riscv64" } else { debian };
    [debian, debian, ubuntu, fedora, arch, "qemu"]
}

/// Something that a system package provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    /// The target's QEMU, of this version or newer.
    Qemu(Target, Version),
    Program(Program),
}

impl Need {
    /// The first installed executable that is new enough.
    pub fn find(self) -> Option<PathBuf> {
        self.candidates().into_iter().find(|path| {
            self.oldest_version()
                .is_none_or(|oldest| Version::of_program(path).is_ok_and(|found| found >= oldest))
        })
    }

    pub fn describe(self) -> String {
        let name = match self {
            Need::Qemu(target, _) => target.qemu_program(),
            Need::Program(program) => program.executables()[0].to_owned(),
        };
        match self.oldest_version() {
            Some(oldest) => format!("{name} {oldest} or newer"),
            None => name,
        }
    }

    pub fn oldest_qemu(self) -> Option<Version> {
        if let Need::Qemu(_, oldest) = self { Some(oldest) } else { None }
    }

    /// The package's name on conda-forge, if no system package manager has it.
    pub fn conda_package(self) -> Option<&'static str> {
        match self {
            Need::Program(program) if program.packages().is_none() => {
                Some(program.executables()[0])
            }
            _ => None,
        }
    }

    fn oldest_version(self) -> Option<Version> {
        match self {
            Need::Qemu(_, oldest) => Some(oldest),
            Need::Program(program) => program.is_llvm().then_some(OLDEST_LLVM),
        }
    }

    fn candidates(self) -> Vec<PathBuf> {
        match self {
            Need::Qemu(target, _) => command::on_path(&target.qemu_program()),
            Need::Program(program) if program.is_llvm() => {
                llvm_candidates(program.executables()[0])
            }
            Need::Program(Program::Mke2fs) => {
                let off_path = MKE2FS_OFF_PATH.map(PathBuf::from).into_iter();
                let off_path = off_path.filter(|path| command::is_executable(path));
                command::on_path("mke2fs").into_iter().chain(off_path).collect()
            }
            Need::Program(program) => {
                let names = program.executables().iter();
                let fetched = self.conda_package().and_then(conda::find);
                names.flat_map(|name| command::on_path(name)).chain(fetched).collect()
            }
        }
    }
}

/// The places of an LLVM tool. Homebrew's comes first, because Apple's clang on `PATH` lacks most
/// back ends.
fn llvm_candidates(name: &str) -> Vec<PathBuf> {
    let homebrew = HOMEBREW_LLVM.map(|dir| Path::new(dir).join(name));
    let numbered = (OLDEST_LLVM.major..40).flat_map(|n| command::on_path(&format!("{name}-{n}")));
    homebrew
        .into_iter()
        .filter(|path| command::is_executable(path))
        .chain(command::on_path(name))
        .chain(numbered)
        .collect()
}

/// The packages that provide `needs` on `platform`, each once.
pub(crate) fn packages_for(needs: &[Need], platform: Platform) -> Vec<&'static str> {
    let mut names: Vec<_> = needs
        .iter()
        .filter_map(|need| match *need {
            Need::Qemu(target, _) => Some(qemu_packages(target)),
            Need::Program(program) => program.packages(),
        })
        .map(|packages| packages[platform as usize])
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}
