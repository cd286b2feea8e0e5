//! BusyBox's shell, behind Linux's terminal driver.

use qperf_ci::{Target, linux};

use crate::support::{Sandbox, text, tools};

#[test]
#[ignore = "downloads Linux"]
fn busybox_proves_its_prompt_and_tells_the_status() {
    let (sandbox, linux) = (Sandbox::new(), linux::fetch(&tools(), Target::Aarch64).unwrap());
    // The sleep outlasts the waits after which the shell is asked.
    let workload = "echo '# running 3 tests'; sleep 5; echo finished; (exit 7)";
    let arguments = [
        ["--out", "run"],
        ["--elf", &text(&linux.vmlinux)],
        ["--image", &text(&linux.image)],
        ["--qemu-arg", &format!("-initrd {}", text(&linux.initrd))],
        ["--qemu-arg", &format!("-append console={}", linux.console)],
        ["--shell-prefix", "# "],
        ["--setup", "cd /tmp"],
        ["--workload", workload],
        ["--post-timeout", "0"],
    ]
    .map(|pair| pair.join("="));
    for timing in ["--period=100000", "--deterministic"] {
        sandbox.exits(4, &[&arguments[..], &[timing.into()]].concat()).says(&["with status 7"]);
        let stop = sandbox.json("run/window.json")["stop"]["console_offset"].as_u64().unwrap();
        let console = sandbox.read("run/console.log");
        let (before, after) = console.split_at(stop as usize);
        assert!(before.ends_with("finished\r\nqperf# "), "{after:?} follows {before:?}");
    }
}
