//! The [`Layout`] of Arm's registers. QEMU's tables do not list the parts of the status register, so
//! those are found beside fields that are listed. The check against the monitor covers them.

use qperf_format::arch::Arch;

use super::layout::Layout;
use crate::qemu::{CpuObject, Field, Tables};

/// The parts of the status register that all profiles have.
#[derive(Clone, Copy)]
struct Status {
    /// QEMU's `CF`, which `VF`, `NF`, `ZF`, `QF`, `GE`, `condexec_bits` and `btype` follow.
    carry: Field,
    thumb: Field,
    masks: Field,
}

impl Status {
    fn find(tables: &Tables) -> Option<Self> {
        let carry = tables.field("env.fiq_regs")?.element(5);
        let thumb = tables.field("env.pc")?.beside(13, 1);
        let masks = Field { offset: carry.element(8).offset.next_multiple_of(8), size: 8 };
        Some(Self { carry, thumb, masks })
    }

    fn part(self, cpu: CpuObject, index: i64) -> Option<u64> {
        cpu.read(self.carry.element(index))
    }

    fn conditions(self, cpu: CpuObject) -> Option<u64> {
        let [carry, overflow, negative, zero] = [0, 1, 2, 3].map(|index| self.part(cpu, index));
        let is_zero = u64::from(zero? == 0);
        Some(negative? >> 31 << 31 | is_zero << 30 | carry? << 29 | overflow? >> 31 << 28)
    }

    /// The flags of 32-bit code, which has its Thumb bit at this position.
    fn flags(self, cpu: CpuObject, thumb_bit: u32) -> Option<u64> {
        let (saturated, greater, block) =
            (self.part(cpu, 4)?, self.part(cpu, 5)?, self.part(cpu, 6)?);
        let others = saturated << 27 | greater << 16 | (block & 3) << 25 | (block & 0xfc) << 8;
        Some(self.conditions(cpu)? | others | cpu.read(self.thumb)? << thumb_bit)
    }
}

/// Finds system registers by QEMU's `ARMCPRegInfo`, whose own layout differs between releases.
struct SystemRegisters<'a> {
    tables: &'a Tables,
    /// The offset from which those entries count.
    base: u64,
    /// The word of an entry that holds its offset. The offsets of a Secure and a Non-secure copy follow.
    column: usize,
}

impl<'a> SystemRegisters<'a> {
    /// Learns the column from a register that is also migrated by name.
    fn find(tables: &'a Tables) -> Option<Self> {
        const MOST_COLUMNS: usize = 16;
        let base = tables.field("env.regs")?.offset;
        let known = tables.field("env.elr_el")?.element(1).offset.checked_sub(base);
        let column = (1..MOST_COLUMNS).find(|&it| tables.offset("ELR_EL1", it) == known)?;
        Some(Self { tables, base, column })
    }

    fn plain(&self, name: &str) -> Option<Field> {
        Some(Field { offset: self.base + self.tables.offset(name, self.column)?, size: 8 })
    }

    /// The register's element for an exception level. QEMU has an array for each such register.
    fn of_level(&self, stem: &str, level: i64) -> Option<Field> {
        match stem {
            "TTBR1" => Some(self.of_level("TTBR0", level)?.element(4)),
            _ => Some(self.plain(&format!("{stem}_EL2"))?.element(level - 2)),
        }
    }

    /// The Secure and the Non-secure copy of a 32-bit register.
    fn banked(&self, name: &str) -> Option<(Field, Field)> {
        let copy = |index| {
            Some(Field {
                offset: self.base + self.tables.offset(name, self.column + index)?,
                size: 4,
            })
        };
        copy(1).zip(copy(2))
    }
}

pub fn of_aarch64(arch: &Arch, tables: &Tables) -> Option<Layout> {
    let (mut layout, system) = (Layout::default(), SystemRegisters::find(tables)?);
    let (pc, status) = (tables.field("env.pc")?, Status::find(tables)?);
    layout.add_array(arch.registers, tables.field("env.xregs")?);
    layout.add("pc", pc);
    layout.compute("cpsr", move |cpu| {
        let rest =
            cpu.read(pc.beside(8, 4))? | cpu.read(status.masks)? | status.part(cpu, 7)? << 10;
        Some(status.conditions(cpu)? | rest)
    });
    for (level, status_bank) in [(1, 1), (2, 6), (3, 7)] {
        layout.add(format!("ELR_EL{level}"), tables.field("env.elr_el")?.element(level));
        layout
            .add(format!("SPSR_EL{level}"), tables.field("env.banked_spsr")?.element(status_bank));
        for stem in ["ESR", "SCTLR", "TCR", "TPIDR", "TTBR0", "TTBR1", "VBAR"] {
            let is_plain = level == 1 && matches!(stem, "SCTLR" | "VBAR");
            let name = if is_plain { stem.into() } else { format!("{stem}_EL{level}") };
            layout.add(name, system.of_level(stem, level)?);
        }
    }
    layout.add("SP_EL0", tables.field("env.sp_el")?);
    layout.add("TPIDR_EL0", system.of_level("TPIDR", 0)?);
    for name in ["HCR_EL2", "TPIDRRO_EL0"] {
        layout.add(name, system.plain(name)?);
    }
    // A pointer's signature lies above the address's own bits, in the regime of the running level.
    let (control, level) = (system.of_level("TCR", 0)?, pc.beside(8, 4));
    for (name, shift) in arch.signature_masks?.into_iter().zip([0, 16]) {
        layout.compute(name, move |cpu| {
            let control = cpu.read(control.element((cpu.read(level)? as i64 >> 2 & 3).max(1)))?;
            // A size that is out of range, as before the MMU is set up, counts as that of 48 bits.
            let unused_bits = Some(control >> shift & 0x3f).filter(|&it| it >= 12).unwrap_or(16);
            Some(!(u64::MAX >> unused_bits))
        });
    }
    Some(layout)
}

pub fn of_arm(arch: &Arch, tables: &Tables) -> Option<Layout> {
    const MASKS: u64 = 0x1c0;
    let (mut layout, system) = (of_32_bits(arch, tables)?, SystemRegisters::find(tables)?);
    let (status, mode) = (Status::find(tables)?, tables.field("env.spsr")?.element(-1));
    layout.compute("cpsr", move |cpu| {
        Some(cpu.read(mode)? | status.flags(cpu, 5)? | cpu.read(status.masks)? & MASKS)
    });
    layout.add("SCR", system.plain("SCR_EL3")?);
    layout.add("HCR_EL2", system.plain("HCR_EL2")?);
    layout.add("SCTLR_EL2", system.of_level("SCTLR", 2)?);
    layout.add("has_mpu", tables.switch("has-mpu")?);
    let has_secure_state = tables.switch("has_el3")?;
    let mut add_banked = |name: &str, (secure, usual)| {
        layout.add(name, usual);
        let read = move |cpu: CpuObject| {
            cpu.read(secure).filter(|_| cpu.read(has_secure_state) == Some(1))
        };
        layout.compute(format!("{name}_S"), read);
    };
    for name in ["TPIDRPRW", "TPIDRURO", "TPIDRURW"] {
        add_banked(name, system.banked(name)?);
    }
    for stem in ["SCTLR", "TCR", "TTBR0", "TTBR1", "VBAR"] {
        let name = if stem == "TCR" { "TTBCR" } else { stem };
        add_banked(name, system.of_level(stem, 3).zip(system.of_level(stem, 1))?);
    }
    Some(layout)
}

pub fn of_cortex_m(arch: &Arch, tables: &Tables) -> Option<Layout> {
    const SPSEL: u64 = 1 << 1;
    let (mut layout, status) = (of_32_bits(arch, tables)?, Status::find(tables)?);
    let field = |name: &str| tables.field(&format!("env.v7m.{name}"));
    let (exception, is_secure) = (field("exception")?, field("secure")?);
    let (sp, other_sp) = (tables.field("env.regs")?.element(13), field("other_sp")?);
    let (controls, tables_of_vectors) = (field("control[M_REG_NS]")?, field("vecbase[M_REG_NS]")?);
    let in_state =
        move |cpu: CpuObject, pair: Field| cpu.read(pair.element(cpu.read(is_secure)? as i64));
    layout.compute("xpsr", move |cpu| Some(status.flags(cpu, 24)? | cpu.read(exception)?));
    layout.compute("control", move |cpu| in_state(cpu, controls));
    layout.compute("vtor", move |cpu| in_state(cpu, tables_of_vectors));
    layout.add("control_ns", controls);
    for (name, is_process_stack) in [("msp", false), ("psp", true)] {
        // QEMU keeps the stack pointer that is in use among the general registers.
        let read = move |cpu: CpuObject| {
            let uses_process_stack =
                cpu.read(exception)? == 0 && in_state(cpu, controls)? & SPSEL != 0;
            cpu.read(if uses_process_stack == is_process_stack { sp } else { other_sp })
        };
        let of_other_state = field(&format!("other_ss_{name}"))?;
        layout.compute(name, read);
        layout.compute(format!("{name}_ns"), move |cpu| match cpu.read(is_secure)? {
            0 => read(cpu),
            _ => cpu.read(of_other_state),
        });
    }
    Some(layout)
}

fn of_32_bits(arch: &Arch, tables: &Tables) -> Option<Layout> {
    let (mut layout, general) = (Layout::default(), tables.field("env.regs")?);
    layout.add_array(arch.registers, general);
    layout.add("pc", general.element(15));
    Some(layout)
}
