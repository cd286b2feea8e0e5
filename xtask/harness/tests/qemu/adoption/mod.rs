//! Using qperf on a kernel of one's own, however that is built and started.

mod install;
mod launchers;
mod live;
mod settings;
mod tgoskits;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::Sandbox;

/// Boots `guest.elf`, once it is told where the console goes.
const QEMU: &str =
    "qemu-system-riscv64 -M virt -bios none -display none -nic none -kernel guest.elf";

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

fn write_script(sandbox: &Sandbox, name: &str, body: &str) {
    sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

fn has_ended(process: &str) -> bool {
    let state =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", process.trim()]).output();
    matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}
