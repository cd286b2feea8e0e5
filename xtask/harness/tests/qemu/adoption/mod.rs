//! Using qperf on a kernel of one's own, however that is built and started.

mod commands;
mod install;
mod launchers;
mod live;
mod settings;
mod surroundings;
mod tgoskits;

/// Boots `guest.elf`, once it is told where the console goes.
const QEMU: &str =
    "qemu-system-riscv64 -M virt -bios none -display none -nic none -kernel guest.elf";

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}
