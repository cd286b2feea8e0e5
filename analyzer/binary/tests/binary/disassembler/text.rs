//! The text that `annotate` shows for an instruction.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use qperf_binary::{AssemblyLine, Binary, Disassembler};
use qperf_ci::Target;

use super::objdump::{Line, disassemble, number};
use super::{encodings, rust_library};
use crate::assemble::{START, assemble};

fn listed_lines(binary: &Binary, starts: &[u64]) -> BTreeMap<u64, AssemblyLine> {
    let symbols = binary.symbols();
    let (mut disassembler, starts) =
        (Disassembler::new(binary, &symbols), BTreeSet::from_iter(starts.iter().copied()));
    let ranges =
        binary.sections().into_iter().map(|it| it.address..it.address + it.bytes.len() as u64);
    ranges
        .flat_map(|range| disassembler.list(range, &starts))
        .map(|it| (it.addresses.start, it))
        .collect()
}

#[test]
fn compiled_code_is_split_as_llvm_splits_it_and_nearly_all_of_it_is_known() {
    for target in Target::ALL {
        let library = rust_library(target);
        let (listed, mut counts) = (listed_lines(&library.binary, &[]), [0, 0]);
        disassemble(target, library.binary.path(), None, |lines| {
            // LLVM gives an x86 prefix a line of its own.
            for (line, before) in lines.iter().skip(1).zip(lines) {
                if !line.mnemonic.is_empty() && !before.mnemonic.is_empty() {
                    let ours = &listed[&line.address];
                    assert_eq!(
                        ours.addresses.end,
                        line.address + line.length as u64,
                        "{ours:?} {line:?}"
                    );
                    counts[usize::from(ours.text.starts_with(".insn"))] += 1;
                }
            }
        });
        assert!(counts[0] > 30_000 && counts[1] < counts[0] / 50, "{target:?}: {counts:?}");
    }
}

#[test]
fn loongarch_has_llvms_mnemonics_and_operands() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = folder.path().join("bytes");
    fs::write(&bytes, encodings(Target::Loongarch64)).unwrap();
    let code = assemble(Target::Loongarch64, &format!(".incbin {bytes:?}"), &["--strip-all"]);
    let (listed, mut mnemonics) = (listed_lines(&code.binary, &[]), BTreeSet::new());
    disassemble(Target::Loongarch64, code.binary.path(), None, |lines| {
        for line in lines.iter().filter(|line| !listed[&line.address].text.starts_with(".insn")) {
            assert_eq!(listed[&line.address].text, with_absolute_target(line));
            mnemonics.insert(line.mnemonic.to_owned());
        }
    });
    assert!(mnemonics.len() > 150, "{mnemonics:?}");
}

fn with_absolute_target(line: &Line) -> String {
    const JUMPS: [&str; 12] =
        ["b", "bl", "bceqz", "bcnez", "beqz", "bnez", "beq", "bne", "blt", "bge", "bltu", "bgeu"];
    let mut operands = Vec::from_iter(line.operands.iter().map(|it| (*it).to_owned()));
    if JUMPS.contains(&line.mnemonic) {
        let distance = number(&operands.pop().unwrap()).unwrap();
        operands.push(format!("{:#x}", line.address.wrapping_add_signed(distance)));
    }
    format!("{} {}", line.mnemonic, operands.join(", ")).trim_end().into()
}

#[test]
fn jumps_have_their_targets_and_far_calls_their_names() {
    let source = "_start: 1: bnez a0, 1b; 2: addi a0, a0, 1; j 2b; call other; other: ret";
    let texts = listed_lines(&assemble(Target::Riscv64, source, &[]).binary, &[]);
    let texts = Vec::from_iter(texts.values().map(|it| it.text.as_str()));
    assert!(
        texts[0].ends_with("a0, 0x10000000 <_start>") && texts[2].ends_with(" 0x10000002"),
        "{texts:?}"
    );
    assert!(texts[4].ends_with(" <other>"), "{texts:?}");
}

#[test]
fn an_instruction_that_ran_starts_a_row_even_inside_another() {
    let code = assemble(Target::X86_64, "_start: mov eax, 0x90909090; ret", &[]);
    let starts = listed_lines(&code.binary, &[START + 3]).into_keys();
    assert_eq!(Vec::from_iter(starts.map(|address| address - START)), [0, 3, 4, 5]);
}
