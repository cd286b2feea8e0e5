//! Stacks that are easy to cut short, or to call cut when they are whole.

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use super::assert_whole_stacks;
use crate::files::{applet, load_address};
use crate::stacks::{calls, is_right, percent_right};
use crate::support::{Sandbox, quick_boot};

#[test]
fn functions_that_never_return_have_their_callers_and_the_entry_point_is_a_root() {
    for target in [Target::CortexM, Target::Riscv64, Target::Aarch64] {
        let sandbox = Sandbox::with(&Build::new(target, "endless.S"));
        let printed = sandbox.profile(0, &["--period", "53"]);
        assert!(!printed.stderr.contains("end early"), "{}", printed.stderr);
        let whole = ["_start", "guest_main", "main_loop", "work"];
        let work = sandbox.folded("run/stack.folded").with("work");
        work.assert_samples(1000, 53, target.name());
        work.assert_each_stack(|stack| stack == whole, target.name());
    }
    let sandbox = Sandbox::with(&Build::new(Target::Aarch64, "endless.S").entry("reset"));
    sandbox.profile(0, &["--exact", "--period", "53"]);
    assert_whole_stacks(&sandbox, "an entry point with CFI");
}

#[test]
fn a_32_bit_file_may_wrap_64_bit_code() {
    let target = Target::X86_64;
    let sandbox = Sandbox::with(&calls(target, Compiler::Clang, false, false));
    sandbox.write("alone/.keep", "");
    // One has the file beside it from which it was made.
    for wrapper in ["boot.elf", "alone/boot.elf"] {
        sandbox.objcopy(&["-Oelf32-i386", "guest.elf", wrapper]);
        let command = "--period 53 -- qemu-system-x86_64 -bios qboot.rom -nic none -nographic \
                       -no-reboot -device isa-debug-exit -kernel";
        sandbox.record(&Vec::from_iter(command.split_whitespace().chain([wrapper])));
        let run = sandbox.folded("run/stack.folded").with("run");
        percent_right(&run, is_right, wrapper);
    }
}

#[test]
fn frame_pointers_lead_through_a_driver_that_was_not_given() {
    for target in [Target::Loongarch64, Target::Aarch64, Target::X86_64] {
        let (sandbox, pointers) = (Sandbox::new(), ["-fno-omit-frame-pointer"]);
        sandbox.build("driver.o", &applet(target, "poll", 1000).flags(&pointers));
        let image = sandbox.load("driver.o", "driver", "applet_main", load_address(target), &[]);
        sandbox.loader(target, &[image], &pointers);
        sandbox.profile(0, &[&["--period", "53"], quick_boot(target)].concat());
        let service = sandbox.folded("run/stack.folded").with("kernel_service");
        service.assert_samples(1000, 53, target.name());
        let is_whole =
            |stack: &[String]| stack.len() == 4 && stack[..2] == ["_start", "guest_main"];
        service.assert_each_stack(is_whole, target.name());
    }
}

#[test]
fn the_list_of_a_kernel_with_few_direct_calls_is_used() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "dispatcher.c"));
    sandbox.objcopy(&["--strip-all", "guest.elf", "image"]);
    sandbox.write("System.map", sandbox.llvm("llvm-nm", &["-n", "guest.elf"]).stdout);
    sandbox.record(&["--elf", "System.map", "--image", "image", "--exact"]);
    assert_eq!(sandbox.hotspots("run", "entries")["sys_write"], 10);
}
