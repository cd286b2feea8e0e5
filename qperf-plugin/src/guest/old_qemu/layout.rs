//! Where QEMU's CPU object holds each register, under the name that later releases give to plugins.

use qperf_format::arch::{Arch, ArchId};

use crate::hash::QuickMap;
use crate::qemu::{CpuObject, Field, Tables};

type Reader = Box<dyn Fn(CpuObject) -> Option<u64> + Send + Sync>;

#[derive(Default)]
pub struct Layout(pub(super) QuickMap<String, Reader>);

impl Layout {
    pub(super) fn add(&mut self, name: impl Into<String>, field: Field) {
        self.compute(name, move |cpu| cpu.read(field));
    }

    pub(super) fn add_array(&mut self, names: &[&str], first: Field) {
        names.iter().zip(0..).for_each(|(&name, index)| self.add(name, first.element(index)));
    }

    /// Adds a register that QEMU keeps in several fields.
    pub(super) fn compute(
        &mut self,
        name: impl Into<String>,
        read: impl Fn(CpuObject) -> Option<u64> + Send + Sync + 'static,
    ) {
        self.0.insert(name.into(), Box::new(read));
    }

    pub(super) fn of_riscv(arch: &Arch, tables: &Tables) -> Option<Self> {
        const CSRS: [&str; 12] = [
            "pc", "mhartid", "mstatus", "satp", "stvec", "sepc", "scause", "sscratch", "mtvec",
            "mepc", "mcause", "mscratch",
        ];
        let mut layout = Self::default();
        layout.add_array(arch.registers, tables.field("env.gpr")?);
        for name in CSRS {
            layout.add(name, tables.field(&format!("env.{name}"))?);
        }
        // The bits of `sstatus` that qperf reads are in the same places in `mstatus`.
        layout.add("sstatus", tables.field("env.mstatus")?);
        let level = tables.field("env.priv")?;
        let is_virtual = tables.field("env.virt_enabled").or_else(|| tables.field("env.virt"))?;
        layout
            .compute("priv", move |cpu| Some(cpu.read(level)? | (cpu.read(is_virtual)? & 1) << 2));
        Some(layout)
    }

    pub(super) fn of_x86(arch: &Arch, tables: &Tables) -> Option<Self> {
        /// The order of the first registers in instructions, which is not DWARF's order for x86_64.
        const NAMES: [&str; 8] = ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"];
        let (mut layout, general) = (Self::default(), tables.field("env.regs")?);
        layout.add_array(arch.registers, general);
        if arch.id == ArchId::X86_64 {
            layout.add_array(&NAMES, general);
            layout.add("k_gs_base", tables.field("env.kernelgsbase")?);
        }
        layout.add(arch.pc?, tables.field("env.eip")?);
        layout.add_array(&["cr0", "cr1", "cr2", "cr3", "cr4"], tables.field("env.cr[0]")?);
        layout.add("efer", tables.field("env.efer")?);
        // A segment starts with its selector, and its base follows at the next whole register.
        let segments = tables.field("env.segs")?;
        layout.add("cs", segments.element(1).beside(0, 4));
        for (name, index) in [("fs_base", 4), ("gs_base", 5)] {
            layout.add(name, segments.element(index).beside(general.size as i64, general.size));
        }
        Some(layout)
    }

    pub(super) fn of_loongarch(arch: &Arch, tables: &Tables) -> Option<Self> {
        let mut layout = Self::default();
        layout.add_array(arch.registers, tables.field("env.gpr")?);
        for name in ["crmd", "ecfg", "eentry", "tlbrentry"] {
            layout.add(name, tables.field(&format!("env.CSR_{}", name.to_uppercase()))?);
        }
        Some(layout)
    }
}
