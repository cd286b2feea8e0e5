//! Recognizes trap vectors, which are the instructions at which traps enter a kernel. At a vector,
//! reads the trap's cause and the registers of the interrupted code.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Cause, Mode, Vectors};

use super::eviction::evict_if_full;
use super::machine::Machine;
use crate::sync::lock;

/// The exceptions for which x86 pushes an error code.
const WITH_ERROR_CODE: [usize; 10] = [8, 10, 11, 12, 13, 14, 17, 21, 29, 30];
const MOST_IDT_GATES: u64 = 256;

/// The registers of the code that a trap interrupted, as they were at the vector.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TrapFrame {
    pub mode: Mode,
    pub pc: u64,
    pub sp: u64,
    pub fp: Option<u64>,
    pub link: Option<u64>,
    /// The register that [`Arch::extra_register`] names.
    pub extra: Option<u64>,
    /// The register that selects the page tables, such as `satp` or `cr3`.
    pub root_register: Option<u64>,
}

/// Where the processor has left the interrupted state when it reaches a vector.
#[derive(Clone, Copy)]
enum VectorKind {
    /// In system registers, such as RISC-V's `sepc`.
    InRegisters(&'static Vectors),
    /// On the stack, perhaps under an error code: a gate of x86's interrupt descriptor table (IDT).
    Gate { has_error_code: bool, cause: Cause },
    /// x86's `syscall` leaves the interrupted address in `rcx`.
    SystemCall,
    /// x86's `sysenter` saves nothing.
    BareSystemCall,
    /// In registers that QEMU does not show, as on LoongArch.
    Hidden,
}

/// The first instruction of a trap, which runs in `mode`.
#[derive(Clone, Copy)]
pub struct Vector {
    address: u64,
    mode: Mode,
    kind: VectorKind,
}

impl Vector {
    pub(super) fn takes_data_faults(self) -> bool {
        matches!(
            self.kind,
            VectorKind::InRegisters(_) | VectorKind::Gate { cause: Cause::PageFault, .. }
        )
    }
}

pub struct VectorFinder {
    arch: &'static Arch,
    /// On x86, the address range of each IDT that a vCPU has loaded, and the targets of `syscall`
    /// and `sysenter`. QEMU does not show those registers, so a probe reports the writes to them.
    idts: Mutex<Vec<Range<u64>>>,
    system_calls: Mutex<HashMap<u64, VectorKind>>,
    /// On LoongArch, the values that were written to `EENTRY` and `TLBRENTRY`, and the bytes between
    /// the vectors that follow `EENTRY`. The same probe reports those.
    entries: Mutex<[u64; 3]>,
}

impl VectorFinder {
    const EENTRY: u32 = 0xc;
    const TLBRENTRY: u32 = 0x88;
    /// The control registers of a LoongArch that place its vectors. The first is `ECFG`.
    pub const PLACING_CSRS: [u32; 3] = [0x4, Self::EENTRY, Self::TLBRENTRY];

    pub fn new(arch: &'static Arch) -> Self {
        Self {
            arch,
            idts: Mutex::default(),
            system_calls: Mutex::default(),
            entries: [u64::MAX, u64::MAX, 0].into(),
        }
    }

    /// Called when `lidt` has read the operand at this address.
    pub fn load_idt(&self, operand: u64, machine: &impl Machine) -> Option<()> {
        let (mut bytes, size) = ([0; 10], 2 + usize::from(self.arch.word));
        machine.read_across_pages(self.arch, operand, &mut bytes[..size]).then_some(())?;
        let [low, high, start @ ..] = bytes;
        let (start, gate_bytes) = (u64::from_le_bytes(start), self.gate_bytes() as u64);
        let length = u64::from(u16::from_le_bytes([low, high])) + 1;
        let table = start..start.checked_add(length.min(MOST_IDT_GATES * gate_bytes))?;
        let mut idts = lock(&self.idts);
        if length >= gate_bytes && !idts.contains(&table) {
            idts.push(table);
        }
        Some(())
    }

    /// Called before `wrmsr`, which may set the target of system calls.
    pub fn write_msr(&self, machine: &impl Machine) -> Option<()> {
        const LSTAR: u32 = 0xc000_0082;
        const CSTAR: u32 = 0xc000_0083;
        const SYSENTER_EIP: u32 = 0x176;
        let width = if self.arch.word == 8 { 'r' } else { 'e' };
        let half = |name| machine.register(&format!("{width}{name}")).map(|value| value as u32);
        let kind = match half("cx")? {
            LSTAR | CSTAR if self.arch.word == 8 => VectorKind::SystemCall,
            SYSENTER_EIP => VectorKind::BareSystemCall,
            _ => return None,
        };
        let target = u64::from(half("dx")?) << 32 | u64::from(half("ax")?);
        evict_if_full(&mut lock(&self.system_calls)).insert(target, kind);
        Some(())
    }

    /// Called before a LoongArch writes this value to a control register that may place its vectors.
    pub fn write_csr(&self, number: u32, value: u64) {
        let [entry, refill_entry, spacing] = &mut *lock(&self.entries);
        match (number, value >> 16 & 7) {
            (Self::EENTRY, _) => *entry = value,
            (Self::TLBRENTRY, _) => *refill_entry = value,
            (_, shift @ 1..) => *spacing = 4 << shift,
            _ => {}
        }
    }

    fn is_loongarch_vector(&self, address: u64, machine: &impl Machine) -> bool {
        const VECTORS: u64 = 128;
        // An old QEMU shows the registers themselves, and may not show what is written to them.
        for (number, name) in Self::PLACING_CSRS.into_iter().zip(["ecfg", "eentry", "tlbrentry"]) {
            machine.register(name).filter(|&it| it != 0).inspect(|&it| self.write_csr(number, it));
        }
        let [entry, refill_entry, spacing] = *lock(&self.entries);
        let offset = address.wrapping_sub(entry);
        [entry, refill_entry].contains(&address)
            || offset < VECTORS * spacing && offset.is_multiple_of(spacing)
    }

    /// The vector at this address, if a trap into this mode starts there.
    pub fn at(&self, address: u64, mode: Mode, machine: &impl Machine) -> Option<Vector> {
        let Some(system) = &self.arch.system else {
            let kind = VectorKind::Hidden;
            return self.is_loongarch_vector(address, machine).then_some(Vector {
                address,
                mode,
                kind,
            });
        };
        let kind = match &system.vectors {
            Some(vectors) => (vectors.is_vector)(address, mode, &|name| machine.register(name))
                .then_some(VectorKind::InRegisters(vectors)),
            None if mode != Mode::Kernel => None,
            None => lock(&self.system_calls).get(&address).copied().or_else(|| {
                lock(&self.idts).iter().rev().find_map(|it| self.gate_to(address, it, machine))
            }),
        };
        Some(Vector { address, mode, kind: kind? })
    }

    /// Why the trap was taken. The vCPU must be at the vector.
    pub fn cause(&self, Vector { address, mode, kind }: Vector, machine: &impl Machine) -> Cause {
        match kind {
            VectorKind::InRegisters(vectors) => {
                let read = |name: &str| machine.register(name);
                (vectors.cause)(address, mode, self.arch.word, &read).unwrap_or(Cause::Unknown)
            }
            VectorKind::Gate { cause, .. } => cause,
            VectorKind::SystemCall | VectorKind::BareSystemCall => Cause::SystemCall,
            VectorKind::Hidden => Cause::Unknown,
        }
    }

    /// Whether a load or a store caused the trap. The vCPU must be at the vector.
    pub fn is_data_fault(&self, vector: Vector, machine: &impl Machine) -> bool {
        let read = |name: &str| machine.register(name);
        match vector.kind {
            VectorKind::InRegisters(it) => (it.is_data_fault)(vector.address, vector.mode, &read),
            // A fetch faults at the instruction's own address.
            _ if vector.takes_data_faults() => {
                self.interrupted(vector, machine).is_some_and(|it| Some(it.pc) != read("cr2"))
            }
            _ => false,
        }
    }

    /// The trap frame, if the processor has kept enough of it. The vCPU must be at the vector.
    pub fn interrupted(&self, vector: Vector, machine: &impl Machine) -> Option<TrapFrame> {
        let Vector { mode: handler, kind, .. } = vector;
        let (arch, general) = (self.arch, |register| machine.general(self.arch, register));
        let (mode, pc, sp) = match kind {
            VectorKind::InRegisters(vectors) => {
                let (mode, sp) = (vectors.interrupted)(handler, &|name| machine.register(name))?;
                (mode, machine.register(arch.trap_pc_in(handler)?)?, machine.register(sp)?)
            }
            VectorKind::SystemCall => (Mode::User, machine.register("rcx")?, general(arch.sp)?),
            VectorKind::BareSystemCall | VectorKind::Hidden => return None,
            VectorKind::Gate { has_error_code, .. } => {
                let top = general(arch.sp)?;
                let slot = |index| {
                    top.wrapping_add((index + u64::from(has_error_code)) * u64::from(arch.word))
                };
                let is_user = machine.word(arch, slot(1))? & 3 == 3;
                // i386 pushes a stack pointer only if it has changed stacks.
                let sp =
                    if is_user || arch.word == 8 { machine.word(arch, slot(3))? } else { slot(3) };
                (if is_user { Mode::User } else { Mode::Kernel }, machine.word(arch, slot(0))?, sp)
            }
        };
        let (fp, link, extra) = (
            general(arch.fp),
            arch.link.and_then(general),
            arch.extra_register().and_then(general),
        );
        let root_register = machine.root_register(arch);
        Some(TrapFrame { mode, pc, sp, fp, link, extra, root_register })
    }

    fn gate_bytes(&self) -> usize {
        2 * usize::from(self.arch.word)
    }

    /// Finds the last IDT gate that points to this address. If one handler has many gates, the last
    /// is a device interrupt's. That one is assumed, since a working kernel takes no stray
    /// exceptions.
    fn gate_to(&self, to: u64, idt: &Range<u64>, machine: &impl Machine) -> Option<VectorKind> {
        const IS_PRESENT: u8 = 0x80;
        const IS_FOR_PROGRAMS: u8 = 0x60;
        let mut bytes = vec![0; (idt.end - idt.start) as usize];
        machine.read_across_pages(self.arch, idt.start, &mut bytes).then_some(())?;
        let wanted = &to.to_le_bytes()[..self.arch.word.into()];
        let mut gates = bytes.chunks_exact(self.gate_bytes()).enumerate().filter(|(_, gate)| {
            gate[..2] == wanted[..2]
                && gate[6..].starts_with(&wanted[2..])
                && gate[5] & IS_PRESENT != 0
        });
        let (number, gate) = gates.next_back()?;
        let cause = match gates.next() {
            Some(_) => Cause::Unknown,
            None => Cause::of_x86(number as u16, gate[5] & IS_FOR_PROGRAMS == IS_FOR_PROGRAMS),
        };
        Some(VectorKind::Gate { has_error_code: WITH_ERROR_CODE.contains(&number), cause })
    }
}
