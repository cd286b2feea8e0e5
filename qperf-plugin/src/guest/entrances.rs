//! Where traps enter a kernel, and what they have interrupted when they get there.

use std::ops::Range;
use std::sync::Mutex;

use qperf_format::arch::{Arch, Mode, Vectors};

use super::machine::Machine;
use crate::sync::lock;

/// The exceptions for which x86 pushes an error code.
const WITH_ERROR_CODE: [usize; 10] = [8, 10, 11, 12, 13, 14, 17, 21, 29, 30];
const MOST_GATES: u64 = 256;

/// The registers of interrupted code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Interrupted {
    pub mode: Mode,
    pub pc: u64,
    pub sp: u64,
    pub fp: Option<u64>,
    pub link: Option<u64>,
    pub spare: Option<u64>,
    pub root_register: Option<u64>,
}

/// How a vector gets the state of what it interrupts.
#[derive(Clone, Copy)]
pub enum Entrance {
    InRegisters(&'static Vectors),
    /// x86 has pushed it, and then perhaps an error code.
    Gate {
        has_error_code: bool,
    },
    /// x86's `syscall` leaves the address in `rcx`.
    SystemCall,
}

pub struct Entrances {
    arch: &'static Arch,
    /// On x86, each table of gates that a vCPU has loaded, and the target of `syscall`. QEMU shows
    /// neither register.
    gates: Mutex<Vec<Range<u64>>>,
    system_call: Mutex<Option<u64>>,
}

impl Entrances {
    pub fn new(arch: &'static Arch) -> Self {
        Self { arch, gates: Mutex::default(), system_call: Mutex::default() }
    }

    /// Called when `lidt` has read the operand at this address.
    pub fn load_gates(&self, operand: u64, machine: &impl Machine) -> Option<()> {
        let mut bytes = [0; 10];
        machine
            .read_across_pages(self.arch, operand, &mut bytes[..2 + usize::from(self.arch.word)])
            .then_some(())?;
        let [low, high, start @ ..] = bytes;
        let (start, length) =
            (u64::from_le_bytes(start), u64::from(u16::from_le_bytes([low, high])) + 1);
        let table = start..start.checked_add(length.min(MOST_GATES * self.gate_bytes() as u64))?;
        let mut gates = lock(&self.gates);
        if length >= self.gate_bytes() as u64 && !gates.contains(&table) {
            gates.push(table);
        }
        Some(())
    }

    /// Called before `wrmsr`.
    pub fn write_model_register(&self, machine: &impl Machine) -> Option<()> {
        const LSTAR: u32 = 0xc000_0082;
        let half = |name| machine.register(name).map(|value| value as u32);
        if half("rcx")? == LSTAR {
            *lock(&self.system_call) =
                Some(u64::from(half("rdx")?) << 32 | u64::from(half("rax")?));
        }
        Some(())
    }

    /// `None` unless a trap into this mode starts at this address.
    pub fn at(&self, address: u64, mode: Mode, machine: &impl Machine) -> Option<Entrance> {
        match &self.arch.system.as_ref()?.vectors {
            Some(vectors) => (vectors.is_vector)(address, mode, &|name| machine.register(name))
                .then_some(Entrance::InRegisters(vectors)),
            None if mode != Mode::Kernel => None,
            None if *lock(&self.system_call) == Some(address) => Some(Entrance::SystemCall),
            None => {
                let number = lock(&self.gates)
                    .iter()
                    .rev()
                    .find_map(|it| self.gate_to(address, it, machine))?;
                Some(Entrance::Gate { has_error_code: WITH_ERROR_CODE.contains(&number) })
            }
        }
    }

    /// Called at the first instruction of a handler in this mode.
    pub fn interrupted(
        &self,
        entrance: Entrance,
        handler: Mode,
        machine: &impl Machine,
    ) -> Option<Interrupted> {
        let (arch, general) = (self.arch, |register| machine.general(self.arch, register));
        let (mode, pc, sp) = match entrance {
            Entrance::InRegisters(vectors) => {
                let (mode, sp) = (vectors.interrupted)(handler, &|name| machine.register(name))?;
                (mode, machine.register(arch.trap_pc_in(handler)?)?, machine.register(sp)?)
            }
            Entrance::SystemCall => (Mode::User, machine.register("rcx")?, general(arch.sp)?),
            Entrance::Gate { has_error_code } => {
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
        let (fp, link, spare) =
            (general(arch.fp), arch.link.and_then(general), arch.spare().and_then(general));
        Some(Interrupted {
            mode,
            pc,
            sp,
            fp,
            link,
            spare,
            root_register: machine.root_register(arch),
        })
    }

    fn gate_bytes(&self) -> usize {
        2 * usize::from(self.arch.word)
    }

    /// The number of the last gate to this address. Where one handler has many, those of devices come
    /// last, and are the ones that a working kernel takes.
    fn gate_to(&self, address: u64, table: &Range<u64>, machine: &impl Machine) -> Option<usize> {
        const IS_PRESENT: u8 = 0x80;
        let mut bytes = vec![0; (table.end - table.start) as usize];
        machine.read_across_pages(self.arch, table.start, &mut bytes).then_some(())?;
        let wanted = &address.to_le_bytes()[..self.arch.word.into()];
        bytes.chunks_exact(self.gate_bytes()).rposition(|gate| {
            gate[..2] == wanted[..2]
                && gate[6..].starts_with(&wanted[2..])
                && gate[5] & IS_PRESENT != 0
        })
    }
}
