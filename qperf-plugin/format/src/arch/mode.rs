//! The privilege levels in which a guest's code runs.

/// A privilege level, under one name for all architectures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    #[default]
    Unknown,
    User,
    Kernel,
    Hypervisor,
    /// RISC-V machine mode, or Arm EL3.
    Firmware,
    /// An x86 mode that is narrower than the guest's own.
    Legacy,
}

impl Mode {
    /// Every mode, in the order of their numbers in a recording.
    pub const ALL: [Self; 6] =
        [Self::Unknown, Self::User, Self::Kernel, Self::Hypervisor, Self::Firmware, Self::Legacy];

    pub fn name(self) -> &'static str {
        ["unknown", "user", "kernel", "hypervisor", "firmware", "legacy"][self as usize]
    }
}
