//! Tests the search under `--symbols`, and the copies of executables that a run keeps.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use qperf_ci::Target;

use super::loading::applet;
use crate::support::{Sandbox, scripted, text, tools};

/// A kernel that runs `tree/ls`.
fn with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    let image = sandbox.applet("tree/ls", "list", 1000);
    sandbox.loader(Target::Riscv64, &[image], &[]);
    sandbox
}

fn profile(sandbox: &Sandbox) -> String {
    let printed = sandbox.profile(0, &["--symbols", "tree", "--period", "100"]);
    assert!(sandbox.hotspots("run", "own")["list"] > 190_000);
    printed.stderr
}

#[test]
fn of_a_build_tree_only_what_ran_is_used_and_kept() {
    let sandbox = with_tree();
    sandbox.write("tree/ls.o", sandbox.bytes("applet.o"));
    sandbox.write("tree/kernel", sandbox.bytes("guest.elf"));
    sandbox.objcopy(&["--strip-all", "tree/ls", "tree/a-stripped-ls"]);
    sandbox.applet("tree/grep", "search", 1001);
    sandbox.write("tree/README", "text");
    symlink("..", sandbox.path("tree/loop")).unwrap();
    assert!(!profile(&sandbox).contains("skipped"));
    assert_eq!(sandbox.elf_names(), ["guest.elf", "ls"]);
    let kept = sandbox
        .contents("run/symbols")
        .into_iter()
        .filter(|(path, _)| text(path).ends_with(".elf"));
    let kept = Vec::from_iter(kept.map(|(_, bytes)| bytes));
    assert!(kept.len() == 2 && kept.contains(&sandbox.bytes("tree/ls")));

    let folded = sandbox.read("run/stack.folded");
    fs::remove_dir_all(sandbox.path("tree")).unwrap();
    sandbox.exits(0, &["report", "run"]);
    assert_eq!(sandbox.read("run/stack.folded"), folded);
    sandbox.profile(1, &["--symbols", "tree"]).says(&["cannot read tree"]);
}

#[test]
fn a_rebuilt_program_is_noticed_and_a_debug_file_is_found_by_its_build_id() {
    let sandbox = with_tree();
    profile(&sandbox);
    sandbox.build("applet.o", &applet(Target::Riscv64, "list", 1002).flags(&["-g"]));
    let image = sandbox.load("applet.o", "ls", "applet_main", 0x8080_0000, &["--build-id"]);
    sandbox.loader(Target::Riscv64, &[image], &[]);
    sandbox.objcopy(&["--strip-all", "ls", "tree/ls"]);
    sandbox.profile(0, &["--symbols", "tree", "--period", "100"]).says(&["without symbols"]);
    assert!(sandbox.hotspots("run", "own")["[ls]"] > 190_000);
    sandbox.objcopy(&["--only-keep-debug", "ls", "tree/anywhere.debug"]);
    profile(&sandbox);
    assert!(sandbox.hotspots("run", "self")["spin"] > 190_000);
}

#[test]
fn damaged_and_foreign_files_get_one_warning_and_spoil_nothing() {
    let sandbox = with_tree();
    sandbox.build("tree/arm.ko", &applet(Target::Aarch64, "work", 1));
    sandbox.write("tree/cut", &sandbox.bytes("tree/ls")[..100]);
    sandbox.write("tree/packed.ko.xz", b"\xfd7zXZ\0 and no more");
    let object = sandbox.bytes("applet.o");
    for at in (16..object.len()).step_by(7) {
        let mut bytes = object.clone();
        bytes[at] ^= 0xa5;
        sandbox.write(&format!("tree/flipped/{at}.ko"), bytes);
    }
    // The second run takes the files' faults from the cache.
    for _ in 0..2 {
        let said = profile(&sandbox);
        assert_eq!(said.matches("skipped").count(), 1, "{said}");
        assert!(
            said.contains("tree/arm.ko")
                && said.contains("for aarch64")
                && said.contains("tree/cut"),
            "{said}"
        );
    }
}

#[test]
fn a_large_kernel_is_kept_once_wherever_its_runs_are() {
    let sandbox = Sandbox::scripted(b"~");
    sandbox.write("ballast", vec![1; 2 << 20]);
    sandbox.objcopy(&["--add-section", ".ballast=ballast", "guest.elf"]);
    let inode = |run: &str| {
        sandbox.exits(0, &["--elf", "guest.elf", "--out", run]);
        let kept = &sandbox.json(&format!("{run}/run.json"))["elfs"][0]["path"];
        sandbox.path(run).join(kept.as_str().unwrap()).metadata().unwrap().ino()
    };
    let first = inode("one");
    assert_eq!(inode("elsewhere/two"), first);
    fs::remove_dir_all(sandbox.path("one")).unwrap();
    assert_eq!(inode("three"), first);
}

#[test]
fn a_rebuild_while_qperf_starts_leaves_no_wrong_copy() {
    for (rebuild, status) in [("mv new.elf guest.elf", 0), ("cat new.elf >>guest.elf", 1)] {
        let sandbox = Sandbox::scripted(b"~");
        let original = sandbox.bytes("guest.elf");
        sandbox.write("booted.elf", &original);
        sandbox.build("new.elf", &scripted(b"~~"));
        // QEMU is first run for its version, which is after the ELF has been opened.
        let qemu = text(&tools().qemu(Target::Riscv64).unwrap());
        sandbox.write_script(
            "qemu",
            &format!("[ ! -e new.elf ] || {rebuild}; rm -f new.elf; exec {qemu} \"$@\""),
        );
        let printed = sandbox.profile(status, &["--image", "booted.elf", "--qemu", "./qemu"]);
        assert!(!sandbox.path("new.elf").exists());
        if status == 0 {
            assert!(sandbox.contents("run/symbols").into_values().any(|kept| kept == original));
            assert!(sandbox.hotspots("run", "own")["work"] > 1_000_000);
        } else {
            printed.says(&["guest.elf", "let the build finish"]);
        }
    }
}
