//! The guest architectures, and what the tools call them.

/// A guest architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// 64-bit RISC-V.
    Riscv64,
    /// 32-bit RISC-V.
    Riscv32,
    /// 64-bit Arm.
    Aarch64,
    /// 64-bit x86.
    X86_64,
    /// 64-bit LoongArch.
    Loongarch64,
    /// Armv7-M microcontrollers.
    CortexM,
    /// 32-bit x86.
    I386,
    /// The A and R profiles of 32-bit Arm.
    Arm,
}

impl Target {
    /// Every target.
    pub const ALL: [Target; 8] = [
        Target::Riscv64,
        Target::Riscv32,
        Target::Aarch64,
        Target::X86_64,
        Target::Loongarch64,
        Target::CortexM,
        Target::I386,
        Target::Arm,
    ];

    /// The name that `--arch` takes.
    pub fn name(self) -> &'static str {
        match self {
            Target::Riscv64 => "riscv64",
            Target::Riscv32 => "riscv32",
            Target::Aarch64 => "aarch64",
            Target::X86_64 => "x86_64",
            Target::Loongarch64 => "loongarch64",
            Target::CortexM => "cortex-m",
            Target::I386 => "i386",
            Target::Arm => "arm",
        }
    }

    /// The inverse of [`Target::name`].
    pub fn from_name(name: &str) -> Option<Target> {
        Target::ALL.into_iter().find(|target| target.name() == name)
    }

    /// Whether it is x86 of either width.
    pub fn is_x86(self) -> bool {
        matches!(self, Target::X86_64 | Target::I386)
    }

    /// The Rust target. i386 has none for bare metal, but `core` for Linux needs no kernel.
    pub fn rust_triple(self) -> &'static str {
        match self {
            Target::Riscv64 => "riscv64gc-unknown-none-elf",
            Target::Riscv32 => "riscv32imac-unknown-none-elf",
            Target::Aarch64 => "aarch64-unknown-none",
            Target::X86_64 => "x86_64-unknown-none",
            Target::Loongarch64 => "loongarch64-unknown-none",
            Target::CortexM => "thumbv7m-none-eabi",
            Target::I386 => "i586-unknown-linux-gnu",
            Target::Arm => "armv7a-none-eabi",
        }
    }

    /// The name of the target's QEMU.
    pub fn qemu_program(self) -> String {
        match self {
            Target::CortexM => "qemu-system-arm".into(),
            _ => format!("qemu-system-{}", self.name()),
        }
    }
}
