//! The instruction decoders against llvm-objdump.
//!
//! The disassembler says which instruction some bytes are. One file for each architecture says what
//! that mnemonic does, without looking at the bytes. With `--nocapture`, the tests print how many
//! instructions of each kind they compared.

mod aarch64;
mod arm;
mod arm_address;
mod comparison;
mod loongarch;
mod meaning;
mod objdump;
mod riscv;
mod text;
mod thumb;
mod x86;

use std::fs;
use std::process::Command;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use qperf_ci::guests::Build;
use qperf_ci::{Target, demo, linux};

use crate::assemble::{Assembled, TOOLS, assemble, open};
use comparison::{Kind, check};

/// How many 32-bit encodings are drawn for each architecture.
const RANDOM_WORDS: usize = 200_000;
/// A symbol that covers more bytes than this marks padding, of which Linux for x86 has megabytes.
const LONGEST_FUNCTION: u64 = 1 << 16;

/// Disassembling three whole kernels takes minutes. So unless `QPERF_WHOLE_KERNELS` is set, this
/// takes every fifth function, and all code that is not typed as one, which is the trap assembly.
#[test]
#[ignore = "downloads Linux"]
fn on_linux() {
    let floors = [
        (Kind::Any, 400_000),
        (Kind::Call, 20_000),
        (Kind::IndirectCall, 10),
        (Kind::Jump, 10_000),
        (Kind::Branch, 30_000),
        (Kind::IndirectJump, 5),
        // Linux for x86 returns through a thunk almost everywhere.
        (Kind::Return, 5),
        (Kind::TrapReturn, 1),
        (Kind::WritesSp, 10_000),
        (Kind::WritesFp, 10_000),
        (Kind::WritesLink, 5000),
        (Kind::LoadsFromStack, 20_000),
        (Kind::StoresToStack, 20_000),
    ];
    check(&linux::TARGETS, &floors, |target, comparison| {
        let kernel = open(&linux::fetch(&TOOLS, target).unwrap().vmlinux);
        if std::env::var_os("QPERF_WHOLE_KERNELS").is_some() {
            return comparison.add(&kernel);
        }
        let table = kernel.symbols();
        let symbols = table.symbols.iter().enumerate();
        let chosen = symbols.filter(|(index, symbol)| index % 5 == 0 || !symbol.is_function);
        let chosen = chosen.filter(|(_, symbol)| symbol.end - symbol.start < LONGEST_FUNCTION);
        let names: Vec<_> = chosen.map(|(_, symbol)| symbol.names[0].as_str()).collect();
        comparison.add_symbols(&kernel, Some(&names));
    });
}

#[test]
fn on_the_guests_and_the_rust_library() {
    let floors = [
        (Kind::Any, 30_000),
        (Kind::Call, 500),
        (Kind::IndirectCall, 50),
        (Kind::Jump, 300),
        (Kind::Branch, 2000),
        (Kind::IndirectJump, 5),
        (Kind::Return, 300),
        (Kind::TrapReturn, 1),
        (Kind::WritesSp, 500),
        (Kind::WritesFp, 100),
        (Kind::WritesLink, 100),
        (Kind::LoadsFromStack, 500),
        (Kind::StoresToStack, 500),
    ];
    check(&Target::ALL, &floors, |target, comparison| {
        comparison.add(&rust_library(target).binary);
        let folder = tempfile::tempdir().unwrap();
        let guest = folder.path().join("guest");
        let calls = Build::new(target, "calls.c").flags(&["-DLENGTH=1", "-DWITH_TIMER"]);
        calls.to(&TOOLS, &guest).unwrap();
        comparison.add(&open(&guest));
        if target == Target::Arm {
            calls.flags(&["-mthumb"]).to(&TOOLS, &guest).unwrap();
            comparison.add(&open(&guest));
        }
        if demo::TARGETS.contains(&target) {
            comparison.add(&open(&demo::build(&TOOLS, target).unwrap()));
        }
    });
}

/// Compilers use few of the forms that assembly can. x86 is left out, as iced takes its bits apart.
#[test]
fn on_every_short_encoding_and_random_long_ones() {
    let targets = [
        Target::Riscv64,
        Target::Riscv32,
        Target::Aarch64,
        Target::Loongarch64,
        Target::CortexM,
        Target::Arm,
    ];
    let floors = [
        (Kind::Any, 50_000),
        (Kind::Branch, 2000),
        (Kind::WritesSp, 100),
        (Kind::WritesFp, 500),
        (Kind::WritesLink, 500),
        (Kind::LoadsFromStack, 10),
        (Kind::StoresToStack, 10),
    ];
    check(&targets, &floors, |target, comparison| {
        let folder = tempfile::tempdir().unwrap();
        let bytes = folder.path().join("bytes");
        fs::write(&bytes, encodings(target)).unwrap();
        // Stripping removes the symbol that tells the disassembler that these bytes are data.
        let code = assemble(target, &format!(".incbin {bytes:?}"), &["--strip-all"]);
        comparison.add(&code.binary);
    });
}

/// All of `core` and `compiler_builtins`, which is far more compiled code than a guest has.
fn rust_library(target: Target) -> Assembled {
    let mut rustc = Command::new("rustc");
    rustc.args(["--print=target-libdir", "--target", target.rust_triple()]);
    let printed = rustc.args(TOOLS.rust_flags(target).unwrap()).output().unwrap().stdout;
    let files = fs::read_dir(String::from_utf8(printed).unwrap().trim()).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path().display().to_string()).collect();
    let libraries = ["/libcore-", "/libcompiler_builtins-"].map(|name| {
        files.iter().find(|file| file.contains(name) && file.ends_with(".rlib")).unwrap().as_str()
    });
    // Only a kernel defines the panic handler, so the link cannot be complete.
    assemble(target, "", &[&["--noinhibit-exec", "--whole-archive"], &libraries[..]].concat())
}

fn encodings(target: Target) -> Vec<u8> {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let words = std::iter::repeat_with(|| random.next_u32()).take(RANDOM_WORDS);
    let (halves, words): (Vec<u16>, Vec<u32>) = match target {
        // The low bits give the length: 32 bits if the lowest two are set, and more if five are.
        Target::Riscv64 | Target::Riscv32 => (
            (0..=u16::MAX).filter(|half| half & 3 != 3).collect(),
            words.map(|word| word | 3).filter(|word| word & 0x1f != 0x1f).collect(),
        ),
        // A first halfword from 0xe800 on starts 32 bits. `it` would change what follows it.
        Target::CortexM => (
            (0..0xe800).filter(|half| half >> 8 != 0xbf || half & 0xf == 0).collect(),
            words.map(|word| word | 0xe000).filter(|word| word & 0x1800 != 0).collect(),
        ),
        // Most instructions are in a small corner of the space, with many leading zeros.
        Target::Loongarch64 => (vec![], words.map(|word| word >> (1 + word % 11)).collect()),
        // Half of them get the condition that always holds.
        Target::Arm => (
            vec![],
            words
                .map(|it| if it.count_ones() % 2 == 0 { it << 4 >> 4 | 0xe << 28 } else { it })
                .collect(),
        ),
        _ => (vec![], words.collect()),
    };
    let halves = halves.into_iter().flat_map(u16::to_le_bytes);
    halves.chain(words.into_iter().flat_map(u32::to_le_bytes)).collect()
}
