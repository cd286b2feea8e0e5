//! A vCPU's registers as QEMU's monitor lists them. Asking takes as long as a hundred samples.

use qperf_format::arch::{Arch, ArchId};
use qperf_format::link::{Answer, Question};

use crate::link::Questions;

pub struct Listing(Vec<(String, u64)>);

impl Listing {
    /// The listing of each vCPU, in the order of their indexes. There are none if QEMU did not answer.
    pub fn of_all(harness: &Questions) -> Vec<Self> {
        match harness.ask(&Question::Registers) {
            Some(Answer::Registers(listings)) => listings.into_iter().map(Self).collect(),
            _ => Vec::new(),
        }
    }

    /// Reads a register by the name that later releases give to plugins.
    pub fn register(&self, arch: &Arch, name: &str) -> Option<u64> {
        let listed = match (arch.id, name) {
            (ArchId::Riscv32 | ArchId::Riscv64, "fp") => "s0",
            (ArchId::Aarch64, "cpsr") => "pstate",
            (ArchId::Arm, "cpsr") => "psr",
            (ArchId::Arm | ArchId::CortexM, "sp") => "r13",
            (ArchId::Arm | ArchId::CortexM, "lr") => "r14",
            (ArchId::Arm | ArchId::CortexM, "pc") => "r15",
            _ => name,
        };
        self.0.iter().find(|(name, _)| name == listed).map(|&(_, value)| value)
    }
}
