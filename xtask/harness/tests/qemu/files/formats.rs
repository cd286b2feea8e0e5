//! Names without an ELF: PE images, and lists of symbols.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::Compiler;

use super::loading::{Image, applet, applet_stacks};
use crate::stacks::{calls, is_right, percent_right};
use crate::support::{Sandbox, quick_boot};

#[test]
fn a_pe_image_is_named_and_unwound_with_a_pdb_or_with_dwarf() {
    for target in [Target::X86_64, Target::Aarch64] {
        for (abi, debug) in [("gnu", "/debug:dwarf"), ("msvc", "/debug")] {
            let sandbox = Sandbox::new();
            let triple = format!("--target={}-windows-{abi}", target.name());
            sandbox
                .build("applet.obj", &applet(target, "work", 1000).flags(&[&triple, "-g", "-w"]));
            // With these alignments the file is laid out as it is in memory.
            let flags = "applet.obj /out:boot.efi /subsystem:efi_application /entry:applet_main /align:4096 /filealign:4096";
            sandbox.link("lld-link", &Vec::from_iter(flags.split(' ').chain([debug])));
            let bytes = sandbox.bytes("boot.efi");
            let number = |at: usize| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap());
            let entry = number(number(0x3c) as usize + 40).into();
            sandbox.loader(target, &[Image(bytes[..0x2000].into(), entry)], &[]);
            sandbox.profile(
                0,
                &[&["--elf", "boot.efi", "--period", "101"], quick_boot(target)].concat(),
            );

            let (mut folded, right) = (sandbox.folded("run/stack.folded"), applet_stacks("work"));
            folded.0.iter_mut().for_each(|(stack, _)| stack.retain(|frame| frame != "spin"));
            for leaf in ["work", "library_hash", "kernel_service"] {
                let what = format!("{leaf} for {triple}");
                folded.with(leaf).assert_samples(300, 101, &what);
                folded
                    .with(leaf)
                    .assert_each_stack(|stack| right.contains(&stack.join(";")), &what);
            }
            if abi == "msvc" {
                fs::remove_file(sandbox.path("boot.pdb")).unwrap();
                sandbox
                    .profile(1, &["--elf", "boot.efi"])
                    .says(&["boot.efi", "keep its PDB file beside it"]);
            }
        }
    }
}

#[test]
fn a_list_of_symbols_names_a_raw_or_a_stripped_image() {
    for (target, how) in [
        (Target::Riscv64, "-Obinary"),
        (Target::Aarch64, "-Obinary"),
        (Target::X86_64, "--strip-all"),
    ] {
        let sandbox = Sandbox::with(
            &calls(target, Compiler::Clang, false, false).flags(&["-fno-jump-tables"]),
        );
        sandbox.objcopy(&[how, "guest.elf", "image"]);
        let list = sandbox.llvm("llvm-nm", &["-n", "guest.elf"]).stdout;
        let saved = format!(
            "\u{feff}{}\r\n\r\nffffffffc0000000 t foreign\t[module]\r\n",
            list.replace('\n', "\r\n")
        );
        sandbox.write("System.map", saved);
        sandbox.record(
            &[&["--elf", "System.map", "--image", "image", "--period", "53"], quick_boot(target)]
                .concat(),
        );
        fs::remove_file(sandbox.path("image")).unwrap();
        sandbox.exits(0, &["report", "run"]);
        percent_right(&sandbox.folded("run/stack.folded"), is_right, target.name());
    }
}

#[test]
fn a_list_that_cannot_be_checked_is_refused() {
    let sandbox = Sandbox::with(&calls(Target::Riscv64, Compiler::Clang, false, false));
    sandbox.build("other.elf", &calls(Target::Riscv64, Compiler::Gcc, true, false));
    sandbox.objcopy(&["-Obinary", "guest.elf", "image"]);
    sandbox.write("other.map", sandbox.llvm("llvm-nm", &["other.elf"]).stdout);
    sandbox.write("hidden.map", "0000000000000000 T _stext\n0000000000000000 t main\n");
    sandbox.exits(1, &["--elf", "other.map"]).says(&["name the kernel's image with --image"]);
    sandbox
        .exits(1, &["--elf", "other.map", "--image", "image"])
        .says(&["do not fit the code in image"]);
    sandbox.exits(1, &["--elf", "hidden.map", "--image", "image"]).says(&["as root"]);
}
