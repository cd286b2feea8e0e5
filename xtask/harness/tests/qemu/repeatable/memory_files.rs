//! Guest memory that is backed by a file, in each way that QEMU can be told so.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::Sandbox;

const BYTES: usize = 16 << 20;
/// Where `counter.c` has its byte in RAM.
const IN_RAM: usize = 8 << 20;
const RISCV: &str = "qemu-system-riscv64 -M virt -m 16M -bios none";
const OBJECT: &str = "-object memory-backend-file,id=mem,size=16M,mem-path=memory";
const AS_RAM: &str = "-M memory-backend=mem";

/// Gives the console.
fn run(sandbox: &Sandbox, flags: &str, qemu: &str) -> String {
    let words = format!("{flags} --timeout 120 -- {qemu} -nographic -nic none -kernel guest.elf");
    let printed = sandbox.profile(0, &Vec::from_iter(words.split_whitespace()));
    assert!(!printed.stderr.contains("may not repeat"), "{}", printed.stderr);
    sandbox.read("run/console.log")
}

fn assert_file_is_only_read(sandbox: &Sandbox, at: usize, qemu: &str) {
    let mut content = vec![0; BYTES];
    content[at] = 5;
    sandbox.write("memory", &content);
    assert!(run(sandbox, "--deterministic", qemu).ends_with("56"), "{qemu}");
    assert!(sandbox.bytes("memory") == content, "{qemu} changed the file");
}

#[test]
fn a_shared_memory_file_is_left_as_it_was_in_every_spelling() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "counter.c"));
    sandbox.write(
        "memory.cfg",
        "[object \"mem\"]\n qom-type = \"memory-backend-file\"\n size = \"16M\"\n \
         mem-path = \"memory\"\n share = \"on\"\n",
    );
    let json = r#"{"qom-type":"memory-backend-file","id":"mem","size":16777216,"mem-path":"memory","share":true}"#;
    for options in [
        format!("{OBJECT},share=on {AS_RAM}"),
        format!("{OBJECT},share=yes,discard-data=on {AS_RAM}"),
        format!("{OBJECT},share=on {AS_RAM} -device virtio-balloon-device"),
        format!("-object {json} {AS_RAM}"),
        format!("-readconfig memory.cfg {AS_RAM}"),
        "-mem-path memory".into(),
    ] {
        assert_file_is_only_read(&sandbox, IN_RAM, &format!("{RISCV} {options}"));
    }

    run(&sandbox, "", &format!("{RISCV} {OBJECT},share=on {AS_RAM}"));
    assert_eq!(sandbox.bytes("memory")[IN_RAM], 6, "only a deterministic run keeps off the file");
}

#[test]
fn a_memory_file_that_is_missing_or_empty_stays_so() {
    let sandbox = Sandbox::with(&Build::new(Target::Riscv64, "counter.c"));
    let shared = format!("{RISCV} {OBJECT},share=on {AS_RAM}");
    assert_eq!(run(&sandbox, "--deterministic", &shared), "01");
    assert!(!sandbox.path("memory").exists());
    sandbox.write("memory", "");
    assert_eq!(run(&sandbox, "--deterministic", &format!("{RISCV} -mem-path memory")), "01");
    assert!(sandbox.bytes("memory").is_empty());
}

#[test]
fn the_file_of_persistent_memory_is_left_as_it_was() {
    let guest = Build::new(Target::X86_64, "counter.c").flags(&["-DCOUNTER=0x100000000UL"]);
    let sandbox = Sandbox::with(&guest);
    let pc = "qemu-system-x86_64 -M q35,nvdimm=on -m 128M,slots=2,maxmem=1G -bios qboot.rom";
    for device in ["nvdimm", "virtio-pmem-pci"] {
        let qemu = format!("{pc} {OBJECT},share=on -device {device},memdev=mem");
        assert_file_is_only_read(&sandbox, 0, &qemu);
    }
}
