//! Unlinked objects such as kernel modules, which a linker places here as a kernel's loader would.

use std::io::Write;

use qperf_ci::guests::Compiler;
use qperf_ci::{Program, Target};

use super::loading::{applet, load_address};
use crate::stacks::{calls, is_right, percent_right};
use crate::support::{Sandbox, assert_near, quick_boot, tools};

#[test]
fn a_module_has_right_chains_on_every_architecture() {
    let gcc = [(Target::Riscv64, Compiler::Gcc)];
    for (target, compiler) in Target::ALL.map(|it| (it, Compiler::Clang)).into_iter().chain(gcc) {
        for has_cfi in [true, false] {
            let sandbox = Sandbox::new();
            let relaxing: &[_] =
                if target.name().starts_with("riscv") { &["-mno-relax"] } else { &[] };
            let module =
                calls(target, compiler, false, has_cfi).flags(&["-Dguest_main=module_main"]);
            sandbox.build("calls.ko", &module.flags(relaxing).unlinked());
            let image =
                sandbox.load("calls.ko", "loaded", "module_main", load_address(target), &[]);
            sandbox.loader(target, &[image], &[]);
            sandbox.profile(
                0,
                &[&["--elf", "calls.ko", "--period", "53"], quick_boot(target)].concat(),
            );
            let is_right = |stack: &[String]| {
                stack.len() > 2
                    && stack[2] == "module_main"
                    && is_right(&[&stack[..2], &stack[3..]].concat())
            };
            let what = format!("{} {compiler:?}, CFI: {has_cfi}", target.name());
            percent_right(&sandbox.folded("run/stack.folded"), is_right, &what);
        }
    }
}

#[test]
fn packed_modules_that_replace_each_other_are_found_and_counted_exactly() {
    let (sandbox, target) = (Sandbox::new(), Target::Aarch64);
    let images = [("a", 3000), ("b", 6000)].map(|(name, rounds)| {
        let object = format!("{name}.ko");
        sandbox.build(&object, &applet(target, &format!("work_of_{name}"), rounds).flags(&["-g"]));
        sandbox.load(&object, "loaded", "applet_main", load_address(target), &[])
    });
    sandbox.loader(target, &images, &["-DSTARTS=3", "-DSTEP=0"]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&sandbox.bytes("a.ko")).unwrap();
    sandbox.write("modules/a.ko.gz", packed.finish().unwrap());
    sandbox.write("modules/b.ko", sandbox.bytes("b.ko"));
    sandbox.run(&tools().program(Program::Xz).unwrap(), &["modules/b.ko"]);

    sandbox.profile(
        0,
        &["--symbols", "modules", "--exact", "--period", "1000", "--group-by", "module"],
    );
    let entries = sandbox.hotspots("run", "entries");
    for (function, count) in [
        ("work_of_a", 300),
        ("work_of_b", 300),
        ("library_hash [a.ko]", 3000),
        ("applet_main [b.ko]", 3),
    ] {
        assert_eq!(entries.get(function), Some(&count), "{function} in {entries:?}");
    }
    let folded = sandbox.folded("run/stack.folded");
    for (name, instructions) in [("a", 1.8e6), ("b", 3.6e6)] {
        let work = folded.with(&format!("work_of_{name}"));
        work.assert_each_stack(|stack| stack[0] == format!("{name}.ko"), name);
        assert_near(work.total() as f64, instructions, 1e5, name);
    }
    folded
        .with("kernel_service")
        .assert_each_stack(|stack| stack[0] == "guest.elf", "the kernel's part");
}

#[test]
fn a_module_cannot_be_booted() {
    let sandbox = Sandbox::with(&applet(Target::Riscv64, "work", 1));
    sandbox.profile(1, &[]).says(&["guest.elf", "an object file; name the linked kernel first"]);
}
