//! Builds programs, and a kernel that loads them: see `loader.c` and `applet.c`.

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, literal};

/// A program's bytes in memory, and the offset of its entry.
pub struct Image(pub Vec<u8>, pub u64);

/// Free memory on the board.
pub fn load_address(target: Target) -> u64 {
    match target {
        Target::Riscv64 | Target::Riscv32 => 0x8080_0000,
        Target::Aarch64 | Target::Arm => 0x4080_0000,
        Target::X86_64 | Target::I386 | Target::Loongarch64 => 0x80_0000,
        Target::CortexM => 0x2000_a000,
    }
}

/// An object of `applet.c` whose own function has this name, and spins so many times a call.
pub fn applet(target: Target, own: &str, rounds: u32) -> Build {
    let flags =
        [&format!("-DOWN={own}"), &format!("-DLENGTH={rounds}"), "-fasynchronous-unwind-tables"];
    Build::new(target, "applet.c").flags(&flags).unlinked()
}

impl Sandbox {
    /// Links the object as a loader would, into `elf`.
    pub fn load(&self, object: &str, elf: &str, entry: &str, address: u64, more: &[&str]) -> Image {
        let script = format!("SECTIONS {{ . = {address:#x}; .text : {{ *(.text .text.*) }} }}");
        self.write("load.ld", script);
        self.write(elf, "");
        self.link(
            "ld.lld",
            &[&["--no-relax", "-T", "load.ld", "-e", entry, object, "-o", elf], more].concat(),
        );
        self.objcopy(&["-O", "binary", elf, "image.bin"]);
        let entry = u32::from_le_bytes(*self.bytes(elf)[24..].first_chunk().unwrap());
        Image(self.bytes("image.bin"), u64::from(entry) - address)
    }

    /// Builds an applet for riscv64 as the program `elf`.
    pub fn applet(&self, elf: &str, own: &str, rounds: u32) -> Image {
        self.build("applet.o", &applet(Target::Riscv64, own, rounds));
        self.load("applet.o", elf, "applet_main", load_address(Target::Riscv64), &[])
    }

    /// Builds the kernel that runs these as `guest.elf`.
    pub fn loader(&self, target: Target, images: &[Image], flags: &[&str]) {
        let mut guest = Build::new(target, "loader.c").flags(flags);
        for (name, Image(bytes, entry)) in ["FIRST", "SECOND"].iter().zip(images) {
            guest = guest.flags(&[
                &format!("-D{name}={}", literal(bytes)),
                &format!("-D{name}_ENTRY={entry}"),
            ]);
        }
        self.build(
            "guest.elf",
            &guest.flags(&[&format!("-DLOAD_AT={:#x}UL", load_address(target))]),
        );
    }

    /// The names of the files that the run reports as having run for certain.
    pub fn elf_names(&self) -> Vec<String> {
        let report = self.json("run/report.json");
        let elfs = report["elfs"].as_array().unwrap().iter().filter(|elf| elf["uncertain"] != true);
        elfs.map(|elf| elf["name"].as_str().unwrap().into()).collect()
    }
}

/// Every stack under an applet's entry, for the one whose own function has this name.
pub fn applet_stacks(own: &str) -> [String; 5] {
    [
        "",
        ";library_call",
        ";library_call;kernel_service",
        ";library_call;library_hash",
        &format!(";{own}"),
    ]
    .map(|end| format!("_start;guest_main;applet_main{end}"))
}
